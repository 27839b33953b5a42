#include "calibrate/serving/serving_fit.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "calibrate/serving/findings.h"
#include "calibrate/serving/screening.h"
#include "calibrate/serving/serving_report.h"
#include "calibrate/serving/tail_fit.h"

namespace speccast {
namespace {

/// Fewer runs than this say too little about the size of errors.
constexpr std::size_t kLeastToLearn = 12;
/// A run is reported when it is this many deviations from its fit.
constexpr double kMisfit = 3.5;

std::string label_of(const Run& run) {
  return run.inputs.has(col::id) ? run.inputs.text(col::id) : run.place;
}

std::vector<NamedSystem> systems_of(const PlayedRuns& played) {
  std::vector<NamedSystem> all;
  std::set<std::pair<std::string, int>> seen;
  for (const PlayedRun& run : played.runs()) {
    const System& system = run.simulation().system;
    if (!seen.emplace(system.line(), system.day).second) continue;
    const Deployment& deployment = run.simulation().deployment;
    all.push_back(
        {system, fmt::format("{} {}, {} {}, {}", system.engine,
                             system.version.empty() ? deployment.date : system.version,
                             deployment.model.name, deployment.model.quant, deployment.gpu.name)});
  }
  return all;
}

using Figures = std::map<std::pair<std::size_t, Metric>, double>;

/// Every figure as last played, under both of its names if it may yet turn out to be a mean.
Figures figures_of(const PlayedRuns& played) {
  Figures all;
  for (std::size_t run = 0; run < played.runs().size(); ++run) {
    for (const bool means : {false, true}) {
      for (const Observation& seen : played.runs()[run].observations(means))
        all[{run, seen.metric}] = seen.played;
    }
  }
  return all;
}

void report_figures(const PlayedRuns& played, const OffsetFit& fit, const Figures& before,
                    FitReport& report) {
  for (std::size_t i = 0; i < played.residuals.size(); ++i) {
    const Residual& residual = played.residuals[i];
    const Observation& seen = played.observations()[i];
    const Run& run = played.runs()[residual.run].run();
    const double fitted = seen.measured * std::exp(residual.error);
    report.figures.push_back({label_of(run), run.inputs, seen.metric, seen.measured,
                              before.at({residual.run, seen.metric}), fitted});
    if (std::abs(residual.error) < kMisfit * fit.deviation(residual)) continue;
    report.misfits.push_back(
        {label_of(run), std::string(name_of(seen.metric)), seen.measured, fitted});
  }
}

}  // namespace

ServingFit fit_serving(std::span<const Run> runs, const Profile& base,
                       const PredictOptions& options, FitReport& report) {
  std::vector<Run> timed;
  std::copy_if(runs.begin(), runs.end(), std::back_inserter(timed), is_timed);
  if (timed.empty()) return {base.serving, {}};
  PlayedRuns played(timed, base, options, report);
  note_defaults(played.runs(), report);
  const Figures before = figures_of(played);

  // Only a fit that starts from no run at all learns what holds for every setup.
  ServingModel start = base.serving;
  const bool founding = !start.settled && !start.dense && start.own.empty();
  for (const Batch& batch : played.batches()) {
    if (founding && batch.system.dated)
      start.variation.last_day = std::max(start.variation.last_day, batch.system.day);
  }
  OffsetFit fit(start, played.batches());
  converge(played, fit, founding && timed.size() >= kLeastToLearn);
  ServingFit result{.model = fit.model(played.residuals),
                    .middle_day = middle_day(played.batches())};
  if (founding) learn_tails(played, fit, result.model, report);

  report.notes.insert(report.notes.end(), played.notes.begin(), played.notes.end());
  report_figures(played, fit, before, report);
  report_terms(systems_of(played), base.serving, result.model, report);
  report_findings(played, std::span(report.figures).last(played.residuals.size()), base.serving,
                  result.model, report);
  for (std::size_t i = 0; i < played.runs().size(); ++i) {
    result.fitted.insert(fingerprint(played.runs()[i].run()));
    if (auto run = played.runs()[i].with_implied_tau(played.means(i), result.model))
      result.implied.push_back(*run);
  }
  return result;
}

}  // namespace speccast
