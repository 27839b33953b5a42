#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "cli/prediction_report.h"
#include "cli/recommend_report.h"
#include "cli/terminal/text.h"

namespace speccast {
namespace {

void add_rivals(Report& report, const Recommendation& recommendation, const Namer& name) {
  constexpr std::size_t kShown = 6;
  const std::vector<double>& chances = recommendation.doubt.chances_best;
  if (chances.size() < 2) return;
  std::vector<std::size_t> order(chances.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin() + 1, order.end(), [&](std::size_t one, std::size_t other) {
    return chances[one] > chances[other];
  });
  order.resize(std::min(order.size(), kShown));
  const Metric metric = metric_of(recommendation.goal);
  TextTable table{{"", title_of(metric), "90% interval", "chance\nbest", ""}};
  for (const std::size_t i : order) {
    const Candidate& each = recommendation.contenders[i];
    table.rows.push_back({name(each), figure(each.prediction[metric].value),
                          interval(each.prediction[metric]), chance(chances[i]),
                          remark_on(each.prediction)});
  }
  report.heading("Its likeliest rivals");
  report.table(table.without_empty_columns());
}

void add_kinds(Report& report, const Recommendation& recommendation, const Namer& name) {
  const Metric metric = metric_of(recommendation.goal);
  TextTable table{{"", "", title_of(metric), ""}};
  const auto add = [&](const char* kind, const Candidate& best) {
    table.rows.push_back(
        {kind, name(best), figure(best.prediction[metric].value), remark_on(best.prediction)});
  };
  if (const auto& duel = recommendation.splitting) {
    add("one pool", duel->first);
    add("two pools", duel->second);
  }
  if (const auto& duel = recommendation.plain_splitting) {
    add("one, no drafter", duel->first);
    add("two, no drafter", duel->second);
  } else if (const auto& drafting = recommendation.speculation) {
    add("no drafter", drafting->first);
    add("a drafter", drafting->second);
  }
  if (table.rows.empty()) return;
  report.heading("The best of each kind");
  report.table(table.without_empty_columns());
}

void add_frontier(Report& report, const Recommendation& recommendation, const Namer& name) {
  if (recommendation.frontier.empty()) return;
  TextTable table{{"", "tok/s per user\nwith the wait", "tok/s\nper user", "tok/s\nper GPU",
                   "TTFT ms", "$ per\nM tok", ""}};
  for (const Candidate& each : recommendation.frontier) {
    std::vector<std::string>& cells = table.rows.emplace_back(1, name(each));
    cells.push_back(figure(tok_s_with_wait(each.prediction)));
    for (const Metric metric :
         {Metric::tok_s_user, Metric::tok_s_gpu, Metric::ttft_ms, Metric::dollars_per_mtok}) {
      cells.push_back(figure(each.prediction[metric].value));
    }
    const bool picked = recommendation.meets_limits && each.inputs == recommendation.pick().inputs;
    cells.push_back(picked ? "<- the pick" : remark_on(each.prediction));
  }
  report.heading(
      "The frontier of each GPU: nothing is both faster, waiting included, and gets more per GPU");
  report.table(table.without_empty_columns());
}

void add_schedule(Report& report, const DepthSchedule& schedule, const Case& server) {
  if (schedule.rows.size() < 2) return;
  TextTable table{{}, {{"concurrency"}, {"depth"}, {"gain over none"}}};
  for (const DepthSchedule::Row& row : schedule.rows) {
    table.rows[0].push_back(std::to_string(row.concurrency));
    table.rows[1].push_back(std::to_string(row.depth));
    table.rows[2].push_back(row.plain_tok_s_total > 0
                                ? fmt::format("{:.1f}x", row.tok_s_total / row.plain_tok_s_total)
                                : "-");
  }
  report.heading(fmt::format("The depth of {} by batch size, on that server", schedule.drafter));
  report.table(std::move(table));
  report.paragraph(fmt::format("To predict with it: --depth-schedule '{}'", schedule.text));
  if (server.integer(col::dp) > 1 || server.integer(col::replicas) > 1) {
    report.paragraph(
        "The table counts all requests; the schedule counts the sequences of one attention group, "
        "in one replica.");
  }
}

void add_runs(Report& report, const Recommendation& recommendation, const Namer& name) {
  const RemainingDoubt& doubt = recommendation.doubt;
  report.heading("Real runs worth buying");
  if (doubt.runs.empty()) {
    report.paragraph(fmt::format("None: no run is expected to improve the choice by {:.0f}%.",
                                 100 * kWorthwhileGain));
    return;
  }
  TextTable table{{"", "GPU hours", "dollars"}};
  for (const RealRun& run : doubt.runs) {
    table.rows.push_back({name(recommendation.contenders[run.contender]),
                          fmt::format("{:.1f}", run.gpu_hours),
                          fmt::format("{:.0f}", run.dollars)});
  }
  report.table(std::move(table));
  report.paragraph(
      (doubt.expected_gain > 0
           ? fmt::format("Choosing again afterwards should improve {} by {} on average, counting "
                         "what any broken limit would cost to mend.",
                         title_of(metric_of(recommendation.goal)), percent(doubt.expected_gain))
           : "It would settle whether the limits are kept.") +
      " Give the results to 'speccast calibrate', and ask again with its profile.");
  for (const RealRun& run : doubt.runs) {
    if (run.contender == 0) continue;
    const Candidate& rival = recommendation.contenders[run.contender];
    report.heading("To launch " + name(rival));
    report.code(launch_command(rival.inputs).text);
  }
}

/// The columns that the user did not fix to one value.
std::vector<std::string> searched_columns(const Scenario& scenario) {
  std::vector<std::string> searched;
  for (const Column& column : input_columns()) {
    const auto given = scenario.shared.find(column.name);
    if (given == scenario.shared.end() || given->second.size() != 1 ||
        given->second.front().empty()) {
      searched.emplace_back(column.name);
    }
  }
  return searched;
}

Chart frontier_chart(const Recommendation& recommendation, const Namer& name) {
  Chart chart{"Faster for each user, or more tokens from each GPU",
              "tok/s per user, waiting included", title_of(Metric::tok_s_gpu)};
  chart.log_y = true;
  constexpr std::size_t kMostDots = 4000;
  Chart::Series cloud{"candidates, as first estimated", Chart::Mark::cloud};
  for (std::size_t i = 0; i < recommendation.screened.size();
       i += 1 + recommendation.screened.size() / kMostDots) {
    cloud.points.push_back(
        {recommendation.screened[i].tok_s_with_wait, {recommendation.screened[i].tok_s_gpu}});
  }
  const auto point = [&](const Candidate& each) {
    return Chart::Point{
        tok_s_with_wait(each.prediction), each.prediction[Metric::tok_s_gpu],
        fmt::format("{}; TTFT {} ms", name(each), figure(each.prediction[Metric::ttft_ms].value))};
  };
  for (const Candidate& each : recommendation.frontier) {
    const std::string series = "frontier, " + each.inputs.text(col::gpu);
    if (chart.series.empty() || chart.series.back().name != series)
      chart.series.push_back({series});
    chart.series.back().points.push_back(point(each));
  }
  chart.series.push_back(std::move(cloud));
  chart.series.push_back({recommendation.meets_limits ? "the pick" : "the nearest",
                          Chart::Mark::star,
                          {point(recommendation.pick())}});
  return chart;
}

Chart waiting_chart(const Recommendation& recommendation, const Namer& name) {
  Chart chart{"The wait for the first token, along the frontier", title_of(Metric::tok_s_gpu),
              title_of(Metric::ttft_ms)};
  chart.log_x = chart.log_y = true;
  const auto point = [&](const Candidate& each) {
    return Chart::Point{each.prediction[Metric::tok_s_gpu].value, each.prediction[Metric::ttft_ms],
                        fmt::format("{}; queued {} of the time", name(each),
                                    percent(each.prediction.server.queued_share))};
  };
  for (const Candidate& each : recommendation.frontier) {
    const std::string series = "frontier, " + each.inputs.text(col::gpu);
    if (chart.series.empty() || chart.series.back().name != series)
      chart.series.push_back({series});
    chart.series.back().points.push_back(point(each));
  }
  chart.series.push_back({recommendation.meets_limits ? "the pick" : "the nearest",
                          Chart::Mark::star,
                          {point(recommendation.pick())}});
  return chart;
}

}  // namespace

void add_frontier_charts(Report& report, const Recommendation& recommendation, const Namer& name) {
  report.chart(frontier_chart(recommendation, name));
  if (!recommendation.frontier.empty()) report.chart(waiting_chart(recommendation, name));
}

void add_recommendation_details(Report& report, const Recommendation& recommendation,
                                const Scenario& scenario, const Namer& name) {
  const Prediction& pick = recommendation.pick().prediction;
  add_rivals(report, recommendation, name);
  add_kinds(report, recommendation, name);
  add_frontier(report, recommendation, name);
  add_schedule(report, recommendation.schedule, pick.inputs);
  add_runs(report, recommendation, name);
  report.paragraph(fmt::format(
      "{} candidates were estimated, {} of them simulated, and {} predicted in full.",
      recommendation.screened.size(), recommendation.simulated, recommendation.refined));
  add_shared_inputs(report, {&pick, 1}, searched_columns(scenario));
}

}  // namespace speccast
