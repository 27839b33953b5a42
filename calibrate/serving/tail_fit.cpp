#include "calibrate/serving/tail_fit.h"

#include <fmt/core.h>

#include <cmath>
#include <map>

#include "calibrate/serving/error_fit.h"
#include "io/statistics.h"
#include "study/uncertainty/doubt.h"

namespace speccast {
namespace {

/// Fewer systems than this say too little about a new one.
constexpr std::size_t kLeastSystems = 8;
constexpr int kSystemFolds = 6, kBuildFolds = 3;

std::string system_name(const System& system) {
  return fmt::format("{} {} {}", system.model, system.gpu, system.engine);
}

/// Deals the batches' names in turn, so that each fold has some of every model.
template <typename Name>
std::vector<int> deal(const std::vector<Batch>& batches, int folds, Name name) {
  std::map<std::string, int> dealt;
  for (const Batch& batch : batches) dealt[name(batch.system)];
  int next = 0;
  for (auto& [key, fold] : dealt) fold = next++ % folds;
  std::vector<int> all;
  for (const Batch& batch : batches) all.push_back(dealt[name(batch.system)]);
  return all;
}

/// What the tails must stretch `serving` by, in deviations, for the interval to reach the run.
double surprise_of(const LeftOut& each, int slowing) {
  const double slower = -slowing * each.error;
  const double rest = kZ90 * std::hypot(each.noise, slower > 0 ? each.hidden_host : 0);
  return std::copysign(std::sqrt(std::max(slower * slower - rest * rest, 0.0)), slower) /
         each.serving;
}

}  // namespace

std::vector<LeftOut> leave_out(const PlayedRuns& played, OffsetFit& fit,
                               const std::vector<int>& folds) {
  std::vector<LeftOut> all;
  std::vector<Residual> blind = played.residuals;
  for (int fold = 0; fold <= *std::max_element(folds.begin(), folds.end()); ++fold) {
    std::vector<bool> hidden;
    for (const int each : folds) hidden.push_back(each == fold);
    const ServingModel model = fit.model_without(played.residuals, hidden);
    std::vector<Belief> beliefs(folds.size());
    std::vector<Terms> terms(folds.size());
    for (std::size_t batch = 0; batch < folds.size(); ++batch) {
      if (hidden[batch])
        terms[batch] = (beliefs[batch] = model.belief(played.batches()[batch].system)).terms();
    }
    played.reprice(terms, true, blind, hidden);
    for (std::size_t i = 0; i < blind.size(); ++i) {
      const Residual& each = blind[i];
      if (!hidden[each.batch]) continue;
      const Belief& belief = beliefs[each.batch];
      const PlayedRun& run = played.runs()[each.run];
      const Simulation& simulation = run.simulation();
      const Metric metric = played.observations()[i].metric;
      LeftOut& found = all.emplace_back(LeftOut{i, belief.nearness, each.error, 0, 0, each.noise});
      Traits predicted = each.traits;
      predicted[static_cast<int>(Trait::counted)] = 0;
      found.serving =
          std::hypot(std::sqrt(belief.variance(each.slopes)),
                     model_error(model, each.kind, simulation.system, simulation.deployment,
                                 predicted, run.response().datasheet_share()));
      if (model.has_run(simulation.system)) continue;
      ByMetric<Terms> slopes;
      slopes[metric] = each.slopes;
      found.hidden_host = hidden_host(run.response(), belief, slopes)[metric];
    }
  }
  return all;
}

void learn_tails(const PlayedRuns& played, OffsetFit& fit, ServingModel& model, FitReport& report) {
  const std::vector<Batch>& batches = played.batches();
  std::map<std::string, int> runs, of_campaign;
  for (const Batch& batch : batches) {
    runs[system_name(batch.system)] += batch.runs;
    of_campaign[batch.system.line() + batch.campaign] += batch.runs;
  }
  if (runs.size() < kLeastSystems) return;
  const auto build_name = [](const System& system) {
    return fmt::format("{} {}", system.line(), system.day);
  };
  for (const bool was_run : {false, true}) {
    std::array<std::vector<Surprise>, 2> surprises;
    std::array<std::set<std::string>, 2> systems;
    std::vector<double> errors;
    const std::vector<int> folds =
        was_run ? deal(batches, kBuildFolds, build_name) : deal(batches, kSystemFolds, system_name);
    for (const LeftOut& each : leave_out(played, fit, folds)) {
      if (was_run ? each.nearness < 1 : each.nearness > 0) continue;
      const Residual& residual = played.residuals[each.residual];
      const Batch& batch = batches[residual.batch];
      const std::string name = system_name(batch.system);
      // A campaign with many runs is better evidence than one with few, but not in proportion.
      surprises[is_ttft(residual.kind)].push_back(
          {surprise_of(each, residual.slowing),
           1 / std::sqrt(of_campaign[batch.system.line() + batch.campaign]), residual.traits});
      systems[is_ttft(residual.kind)].insert(name);
      if (!is_ttft(residual.kind)) errors.push_back(std::abs(std::expm1(each.error)));
    }
    for (const bool ttft : {false, true}) {
      model.variation.errors.tails[ttft][was_run] =
          fit_tails(surprises[ttft], static_cast<int>(systems[ttft].size()));
    }
    if (was_run) continue;
    report.notes.push_back(
        fmt::format("with each of {} systems left out, to first order, its decoding is {:.1f}% off "
                    "at the median; "
                    "intervals are sized to hold 90% of such runs",
                    runs.size(), 100 * median(errors)));
  }
}

}  // namespace speccast
