#include "calibrate/serving/findings.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "io/statistics.h"
#include "study/uncertainty/doubt.h"

namespace speccast {
namespace {

/// Smaller differences are not worth a sentence, and past the larger a server is likely unwell.
constexpr double kTelling = 0.05, kUnwell = 1.5;
/// A fit that is further than this from a figure is said to miss it.
constexpr double kMissed = 0.25;
constexpr std::size_t kMostSetups = 4;

/// What two runs share if one repeats the other.
Case setting_of(Case inputs) {
  inputs.set(col::concurrency, inputs.integer(col::concurrency).value_or(1));
  return inputs.set(col::id, "").set(col::campaign, "").set(col::requests, "");
}

const char* part_of(Term term) {
  using enum Term;
  if (is_host_term(term) || term == draft_host || term == unoverlapped) return "its host";
  switch (term) {
    case front_request:
    case front_token:
    case front_backlog:
    case front_stall:
      return "its API server";
    case link_latency:
    case link_bandwidth:
    case exchange_latency:
    case exchange_bandwidth:
    case handoff:
    case transfer:
      return "its links";
    case dense_compute:
    case expert_compute:
    case prompt_experts:
    case prefill_attention:
      return "its prefill and other arithmetic";
    default:
      return "its decoding kernels";
  }
}

/// How much slower than expected one kind of a setup's figures is, and to which parts of the server
/// the fit laid that. Figures that the fit gives little weight have no part in either.
struct Moves {
  std::map<std::string, double> parts;
  double total = 0, count = 0;
  int missed = 0;
  double worst = 0;  ///< Of the fit's errors, as a fraction.

  void add(const Residual& residual, const Terms& change, const FitReport::Figure& figure) {
    const double error = figure.after / figure.measured - 1;
    missed += std::abs(error) > kMissed ? 1 : 0;
    if (std::abs(error) > std::abs(worst)) worst = error;
    for (const TermInfo& info : term_table()) {
      const double move = residual.slowing * residual.slopes[info.term] * change[info.term];
      parts[part_of(info.term)] += move;
    }
    total += residual.slowing * std::log(figure.measured / figure.before);
    ++count;
  }
  double mean() const { return count > 0 ? total / count : 0; }

  std::string words(const char* subject) const {
    const double ratio = std::exp(std::abs(mean()));
    if (ratio < 1 + kTelling) return fmt::format("{} as expected", subject);
    const auto largest = std::max_element(
        parts.begin(), parts.end(),
        [&](const auto& a, const auto& b) { return a.second * total < b.second * total; });
    double fitted = 0;
    for (const auto& [part, move] : parts) fitted += move;
    constexpr double kLeastFollowed = 0.25;
    return fmt::format(
        "{} {} {} than expected, {}", subject,
        ratio < 2 ? fmt::format("{:.0f}%", 100 * (ratio - 1)) : fmt::format("{:.1f} times", ratio),
        total > 0 ? "slower" : "faster",
        fitted / total < kLeastFollowed ? "which the fit does not follow"
                                        : "most likely from " + largest->first);
  }

  std::string misses(const char* what) const {
    if (missed == 0) return "";
    return fmt::format(
        " The fit still misses {} of {:.0f} {} by over {:.0f}% (at worst {:+.0f}%), so it may "
        "be off at such loads by more than its intervals say.",
        missed, count, what, 100 * kMissed, 100 * worst);
  }
};

bool is_misfit(const FitReport::Figure& figure, const FitReport& report) {
  return std::ranges::any_of(report.misfits, [&](const FitReport::Misfit& each) {
    return each.run == figure.run && each.metric == name_of(figure.metric) &&
           each.measured == figure.measured;
  });
}

}  // namespace

void report_findings(const PlayedRuns& played, std::span<const FitReport::Figure> figures,
                     const ServingModel& before, const ServingModel& after, FitReport& report) {
  std::vector<Terms> changes;
  for (const Batch& batch : played.batches()) {
    add_scaled(changes.emplace_back(after.belief(batch.system).logs), -1,
               before.belief(batch.system).logs);
  }
  std::map<std::string, std::array<Moves, 2>> setups;
  auto figure = figures.begin();
  for (const Residual& residual : played.residuals) {
    const FitReport::Figure& own = *figure++;
    if (is_misfit(own, report)) continue;
    const Deployment& deployment = played.runs()[residual.run].simulation().deployment;
    const std::string name = fmt::format("{} on {} with {}", deployment.model.name,
                                         deployment.gpu.name, name_of(deployment.engine));
    setups[name][is_ttft(residual.kind)].add(residual, changes[residual.batch], own);
  }
  if (setups.size() > kMostSetups) return;
  for (const auto& [name, moves] : setups) {
    const auto& [decoding, first] = moves;
    std::string text = name + ": ";
    if (decoding.count > 0) text += decoding.words("decoding is");
    if (first.count > 0)
      text += (decoding.count > 0 ? "; " : "") + first.words("the first token is");
    text += ".";
    if (std::exp(decoding.mean()) > kUnwell) {
      text +=
          " That is a slow node or build: check its GPU clocks, its graphs and the runs' inputs. "
          "Other setups do not follow it.";
    }
    report.findings.push_back(text + decoding.misses("decoding figures") + first.misses("TTFTs"));
  }
}

std::string next_run(std::span<const Run> runs, const Profile& profile,
                     const PredictOptions& options) {
  constexpr int kLongPrompt = 8192, kLoadStep = 4, kMostStreams = 256;
  const auto load = [](const Run& run) { return run.inputs.integer(col::concurrency).value_or(1); };
  const Run* heaviest = nullptr;
  for (const Run& run : runs) {
    const bool plain = is_timed(run) && !run.inputs.has(col::rate) && !run.inputs.has(col::replay);
    if (plain && (!heaviest || load(run) > load(*heaviest))) heaviest = &run;
  }
  if (!heaviest || load(*heaviest) > kMostStreams) return {};
  const Case like = Case(heaviest->inputs).set(col::requests, "");
  std::vector<Case> cases;
  std::vector<std::string> words;
  const auto consider = [&](std::string_view column, double value, std::string text) {
    const Case next = Case(like).set(column, value);
    const auto is_next = [&](const Run& run) { return setting_of(run.inputs) == setting_of(next); };
    if (std::ranges::any_of(runs, is_next)) return;
    cases.push_back(next);
    words.push_back(std::move(text));
  };
  const int more = std::clamp(kLoadStep * load(*heaviest), 16, kMostStreams);
  consider(col::concurrency, 1, "one stream");
  consider(col::concurrency, more, fmt::format("concurrency {}", more));
  consider(col::isl, kLongPrompt,
           fmt::format("prompts of {} tokens at concurrency {}", kLongPrompt, load(*heaviest)));
  const std::vector<Prediction> predictions = predict_all(
      cases, profile, {.seed = options.seed, .threads = options.threads, .quick = true});
  std::string best;
  double widest = kTelling / kZ90;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const int held =
        predictions[i].server.fitting_requests * like.integer(col::replicas).value_or(1);
    if (!predictions[i].doubt || held < cases[i].integer(col::concurrency).value_or(1)) continue;
    const double deviation = predictions[i].doubt->metrics[Metric::step_ms].terms;
    if (deviation <= widest) continue;
    widest = deviation;
    best = fmt::format(
        "The most useful next run is {}, where these runs leave the step time uncertain by "
        "{:.0f}%.",
        words[i], 100 * std::expm1(kZ90 * deviation));
  }
  return best;
}

}  // namespace speccast
