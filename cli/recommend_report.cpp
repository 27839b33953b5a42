#include "cli/recommend_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/replace.hpp>
#include <cmath>

#include "cli/prediction_report.h"
#include "cli/prediction_verdict.h"
#include "cli/terminal/text.h"
#include "cli/warnings.h"
#include "models/catalog_tables.h"
#include "models/drafter.h"
#include "study/break_even.h"
#include "study/one_tau.h"

namespace speccast {
namespace {

std::string headline(const Recommendation& recommendation, const Namer& name) {
  const Candidate& pick = recommendation.pick();
  const Prediction& prediction = pick.prediction;
  const std::string job = job_of(prediction.inputs);
  if (recommendation.meets_limits) {
    const Metric metric = metric_of(recommendation.goal);
    const std::string wait = fmt::format(", but users queue: a first token takes {} s",
                                         figure(prediction[Metric::ttft_ms].value / 1000));
    return fmt::format("The {} way to serve {} is {}: {}{}.", name_of(recommendation.goal), job,
                       name.fleet(pick), amount(metric, prediction[metric]),
                       waits_long(prediction) ? wait : "");
  }
  const char* failure = prediction.server.overloaded ? "is overloaded"
                        : broken_limits(prediction) == std::vector{std::string(kQueueLimit)}
                            ? "leaves its users mostly in a queue"
                            : "breaks a limit";
  return fmt::format(
      "Nothing meets the limits: serving {}, every candidate of up to {} GPU{} {}. The nearest is "
      "{}.",
      job, recommendation.most_gpus, recommendation.most_gpus == 1 ? "" : "s", failure,
      name.fleet(pick));
}

/// What the pick takes for granted, and the user may not have.
std::string proviso(const Prediction& pick, const Scenario& scenario) {
  const Case& inputs = pick.inputs;
  if (inputs.has(col::assume_tau) && assumes_one_tau(scenario.shared))
    return "Its depth is the best only if tau is the same at every depth, which no real head "
           "gives.";
  const Family family = chosen(kFamilyNames, inputs.text(col::drafter), Family::none);
  if (!has_weights(family) || family == Family::mtp || scenario.shared.contains(col::head))
    return "";
  const auto known = head_table().object(inputs.text(col::head));
  if (!known) {
    return fmt::format("That needs a trained {} head, and speccast knows of none for this model.",
                       name_of(family));
  }
  return known->has("trained_for")
             ? fmt::format("Its head was trained for {}, and will do worse on other weights.",
                           known->text("trained_for"))
             : "";
}

TextTable figures_of(const Recommendation& recommendation) {
  const Prediction& pick = recommendation.pick().prediction;
  const std::vector<Limit> limits = limits_of(pick.inputs);
  TextTable table{{"", "predicted", "90% interval", "limit"}};
  const auto add = [&](const std::string& title, const Estimate& estimate, std::string limit) {
    if (estimate.value > 0)
      table.rows.push_back({title, figure(estimate.value), interval(estimate), std::move(limit)});
  };
  for (const Metric metric : {Metric::tpot_ms, Metric::ttft_ms}) {
    const auto limit = std::ranges::find(limits, metric, &Limit::metric);
    if (limit == limits.end()) {
      add(title_of(metric), pick[metric], "");
      continue;
    }
    const std::string tail = pick.inputs.text(col::limit_percentile);
    add(title_of(metric) + (tail.empty() ? "" : ", p" + tail), limited_ms(pick, *limit),
        fmt::format("{}", limit->ms));
  }
  for (const Metric metric : {Metric::tok_s_user, Metric::tok_s_gpu, Metric::dollars_per_mtok}) {
    if (metric != metric_of(recommendation.goal) || !recommendation.meets_limits)
      add(title_of(metric), pick[metric], "");
  }
  if (const double hourly = dollars_per_hour(pick); hourly > 0) {
    table.rows.push_back({"$ per hour", fmt::format("{:.2f}", hourly), "", ""});
  }
  return table.without_empty_columns();
}

std::string gives(const Recommendation& recommendation, const Candidate& candidate,
                  const Namer& name) {
  if (is_fixed_by_load(recommendation.goal, candidate.inputs)) {
    return fmt::format("{} (${:.2f} per hour)", name(candidate),
                       dollars_per_hour(candidate.prediction));
  }
  const Metric metric = metric_of(recommendation.goal);
  return fmt::format("{} ({})", name(candidate),
                     amount(metric, candidate.prediction[metric].value));
}

std::string what_binds(const Recommendation& recommendation, const Namer& name) {
  const Prediction& pick = recommendation.pick().prediction;
  if (!recommendation.meets_limits) {
    return fmt::format("What binds is {}. {}, or offer more or faster GPUs (--max-gpus, --gpu).",
                       breaches(pick),
                       limits_of(pick.inputs).empty() ? "Lighten the load" : "Loosen that");
  }
  if (!standing_of(pick, recommendation.goal).is_sound()) {
    return fmt::format(
        "AT RISK from {}, and no candidate within the limits is safe from it. Lighten the load, or "
        "offer more or faster GPUs (--max-gpus, --gpu).",
        breaches(pick));
  }
  if (const auto& beyond = recommendation.beyond) {
    return fmt::format("What binds: a {} fleet, {}, is kept out by {}.",
                       recommendation.goal == Goal::cheapest ? "cheaper" : "faster",
                       gives(recommendation, *beyond, name), breaches(beyond->prediction));
  }
  return limits_of(pick.inputs).empty() ? "" : "No limit binds.";
}

std::string how_sure(const Recommendation& recommendation, const Namer& name) {
  if (!recommendation.meets_limits) return "";
  const Case& inputs = recommendation.pick().inputs;
  const RemainingDoubt& doubt = recommendation.doubt;
  const bool limited = !limits_of(inputs).empty();
  std::vector<std::string> chances;
  if (limited || has_arrivals(inputs)) {
    chances.push_back(fmt::format("of keeping {} is {}", limited ? "to the limits" : "up",
                                  chance(doubt.chance_within_limits)));
  }
  // A smaller fleet wins whenever it keeps up, which says nothing against a safe one.
  if (!is_fixed_by_load(recommendation.goal, inputs)) {
    chances.push_back(
        fmt::format("of being within 5% of the best is {}", chance(doubt.chance_near_best)));
  }
  std::string words = fmt::format("In a real run its chance {}.", fmt::join(chances, ", and "));
  if (const auto& cautious = recommendation.cautious) {
    words +=
        fmt::format(" To be sure of the limits, take {}.", gives(recommendation, *cautious, name));
  }
  return words;
}

bool costs_the_same(const Duel& duel) {
  return std::abs(dollars_per_hour(duel.first.prediction) -
                  dollars_per_hour(duel.second.prediction)) < 0.005;
}

/// How the second of a duel fares against the first: "is 12% cheaper (5% to 20%)".
std::string outcome(const Duel& duel, Goal goal) {
  const std::string first = remark_on(duel.first.prediction),
                    second = remark_on(duel.second.prediction);
  if (!first.empty() && duel.second_wins)
    return fmt::format("the best without it fails ({})", first);
  if (!second.empty() && !duel.second_wins)
    return fmt::format("the best with it fails ({})", second);
  if (is_fixed_by_load(goal, duel.first.inputs)) {
    const Prediction &with = duel.second.prediction, &without = duel.first.prediction;
    if (costs_the_same(duel)) {
      return fmt::format("it costs the same, and users get {} tok/s against {}, waits included",
                         figure(tok_s_with_wait(with)), figure(tok_s_with_wait(without)));
    }
    const auto bill = [](const Prediction& each) {
      return fmt::format("{} x {} for ${:.2f}", each.gpus, each.inputs.text(col::gpu),
                         dollars_per_hour(each));
    };
    return fmt::format("it takes {} per hour, against {}", bill(with), bill(without));
  }
  return fmt::format("it changes {} by {}", goal == Goal::cheapest ? "the cost" : "the speed",
                     change_text(duel.change));
}

/// "pays", or "probably does not pay" if the interval of the change holds none.
std::string pays(const Duel& duel, Goal goal) {
  const bool both_work =
      remark_on(duel.first.prediction).empty() && remark_on(duel.second.prediction).empty();
  // It may then be the faster, and lose only for being harder to run.
  if (both_work && !duel.second_wins && is_fixed_by_load(goal, duel.first.inputs) &&
      costs_the_same(duel))
    return "saves no money";
  const bool open =
      both_work && !has_arrivals(duel.first.inputs) && duel.change.lo < 0 && duel.change.hi > 0;
  // Within a quarter of a half-width of no change, neither side wins two times in three.
  const double half_width = std::log((1 + duel.change.hi) / (1 + duel.change.lo)) / 2;
  if (open && std::abs(std::log1p(duel.change.value)) < half_width / 4) return "may or may not pay";
  return fmt::format("{}{}", open ? "probably " : "", duel.second_wins ? "pays" : "does not pay");
}

std::string on_speculation(const Recommendation& recommendation) {
  const Prediction& pick = recommendation.pick().prediction;
  std::string words;
  if (const auto& duel = recommendation.speculation; duel && recommendation.meets_limits) {
    words = fmt::format("Speculation {}: {}.", pays(*duel, recommendation.goal),
                        outcome(*duel, recommendation.goal));
  }
  if (pick.accept_by_position.empty()) return words;
  std::string even;
  if (const auto& duel = recommendation.speculation; duel && recommendation.goal == Goal::fastest) {
    even =
        fmt::format(", and breaks even at {:.2f}", tau_at_slowdown(pick, 1 + duel->change.value));
  }
  return sentences({words, fmt::format("The pick counts on a tau of {}, from {}{}.",
                                       figure(pick[Metric::tau]), pick.acceptance_basis, even)});
}

std::string on_splitting(const Recommendation& recommendation) {
  const auto& duel = recommendation.splitting;
  if (!duel || !recommendation.meets_limits) return "";
  std::string words =
      fmt::format("A separate prefill pool {}: {}.", pays(*duel, recommendation.goal),
                  outcome(*duel, recommendation.goal));
  if (const auto& plain = recommendation.plain_splitting;
      recommendation.speculation_decides_split()) {
    words += fmt::format(" Speculation decides that: with no drafter it {}, as {}.",
                         plain->second_wins ? "would pay" : "would not",
                         outcome(*plain, recommendation.goal));
  } else if (plain) {
    words += " The same holds with no drafter.";
  }
  return words;
}

std::string what_next(const Recommendation& recommendation, const Namer& name) {
  const RemainingDoubt& doubt = recommendation.doubt;
  if (!recommendation.meets_limits) return "";
  if (doubt.runs.empty()) return "Next: launch it; no trial run is expected to change the choice.";
  std::string which;
  double dollars = 0;
  for (const RealRun& run : doubt.runs) {
    which += which.empty() ? "" : "; and of ";
    which += run.contender == 0 ? "the pick" : name(recommendation.contenders[run.contender]);
    dollars += run.dollars;
  }
  return fmt::format(
      "Next: make a trial run{} of {}. Then 'speccast calibrate', and ask again with --profile.",
      dollars > 0 ? fmt::format(" (about ${:.0f})", std::ceil(dollars)) : "", which);
}

/// The parts that can give way when the answer would not fit the screen.
struct Shown {
  bool broken_lines, schedule, notes, speculation, command;
};

Report report_with(const Shown& shown, const Recommendation& recommendation,
                   const Scenario& scenario) {
  const Namer name(recommendation);
  const Prediction& pick = recommendation.pick().prediction;
  Report report{sentences(
      {headline(recommendation, name), proviso(recommendation.pick().prediction, scenario)})};
  const auto show = [&](bool in_summary) { in_summary ? report.summary() : report.details(); };
  report.details();
  report.paragraph(scenario.title);
  report.paragraph(scenario.about);
  report.summary();
  for (const Metric metric : {Metric::tok_s_user, Metric::tpot_ms, Metric::ttft_ms,
                              Metric::tok_s_gpu, Metric::dollars_per_mtok}) {
    if (pick[metric].value > 0)
      report.tile(title_of(metric), figure(pick[metric].value), interval(pick[metric]));
  }
  report.table(figures_of(recommendation));
  report.paragraph(sentences(
      {bottleneck_of(pick).cause, what_binds(recommendation, name), on_splitting(recommendation)}));
  show(shown.speculation);
  report.paragraph(on_speculation(recommendation));
  report.summary();
  report.paragraph(how_sure(recommendation, name));
  report.paragraph(backing_of({&pick, 1}));
  add_frontier_charts(report, recommendation, name);

  const LaunchCommand command = launch_command(recommendation.pick().inputs);
  show(shown.broken_lines);
  report.code(command.text);
  if (shown.command && !shown.broken_lines) {
    report.stand_in();
    report.code(boost::replace_all_copy(command.text, " \\\n  ", " "));
  }
  show(shown.notes);
  report.paragraph(sentences(command.notes));
  if (const Case& scheduled = recommendation.schedule.inputs; !scheduled.values().empty()) {
    show(shown.schedule);
    report.heading("If the load varies, let the depth follow the batch:");
    report.code(launch_command(scheduled).text);
  }
  report.summary();
  report.paragraph(what_next(recommendation, name));
  report.stand_in();
  report.paragraph(fmt::format("--verbose adds {}the rivals and the frontier.",
                               !shown.command                           ? "the launch commands, "
                               : !shown.notes && !command.notes.empty() ? "notes on the command, "
                               : !shown.schedule && !recommendation.schedule.inputs.values().empty()
                                   ? "a command with depth by batch size, "
                                   : ""));
  report.details();
  add_recommendation_details(report, recommendation, scenario, name);
  return report;
}

}  // namespace

Report recommendation_report(const Recommendation& recommendation, const Scenario& scenario) {
  const std::size_t warnings = warnings_of(recommendation).decisive.size();
  // Two pools and a router fit only with each command on one line; with their config files they
  // may fill a screen by themselves.
  constexpr std::array<Shown, 6> kLayouts{{{true, true, true, true, true},
                                           {true, false, true, true, true},
                                           {false, false, true, true, true},
                                           {false, false, false, true, true},
                                           {false, false, false, false, true},
                                           {false, false, false, true, false}}};
  Report report;
  for (const Shown& shown : kLayouts) {
    report = report_with(shown, recommendation, scenario);
    if (report.summary_lines() + warnings <= kScreenLines) break;
  }
  return report;
}

}  // namespace speccast
