#include "calibrate/serving/offset_fit.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "calibrate/serving/error_fit.h"
#include "calibrate/serving/fit_summary.h"
#include "calibrate/serving/student.h"
#include "io/error.h"

namespace speccast {
namespace {

/// A campaign's runs share much of what the simulator gets wrong, so however many they are, they
/// count for about this many independent ones.
constexpr double kCampaignWorth = 6;
/// A first token says less of the kernels than its error suggests: the API server's share is
/// unseen.
constexpr double kFirstTokenWorth = 0.6;
/// A weak spread counts as this many offsets that were seen to have it. Wide scopes have few
/// offsets, and one that follows a single odd system misleads on all others.
constexpr double kSpreadWorth = 1, kWideSpreadWorth = 3;
/// A spread grows at most to the width that the shared offsets start with.
constexpr double kMostWidening = 4;
/// No step multiplies or divides a term by more than e to this.
constexpr double kLongestStep = 1.5;
/// Steps before odd runs and setups are told from the rest; until then all are far off.
constexpr int kPlainSteps = 2;
/// Host work that the GPU hides has no slope, so a fit that starts there cannot find that a step is
/// bound by it. It starts with a host this much slower, and comes back if that was not so.
constexpr double kSlowStart = 0.4;
/// Likewise a node that is slow throughout is found only by a fit that first lets all its kernels
/// move this many times further than is usual.
constexpr double kLooseStart = 8;

double largest(const Terms& terms) {
  double most = 0;
  for (const double value : terms.values) most = std::max(most, std::abs(value));
  return most;
}

}  // namespace

OffsetFit::OffsetFit(const ServingModel& base, std::span<const Batch> batches)
    : base_(base),
      batches_(batches),
      unknowns_(base, batches),
      solver_(static_cast<int>(unknowns_.all().size()), unknowns_.links()),
      variation_(base.variation),
      values_(unknowns_.all().size()),
      precisions_(values_.size()) {
  std::map<std::pair<std::string, std::string>, int> runs;
  for (const Batch& batch : batches) runs[{batch.system.line(), batch.campaign}] += batch.runs;
  for (const Batch& batch : batches) {
    shares_.push_back(kCampaignWorth /
                      (kCampaignWorth - 1 + runs[{batch.system.line(), batch.campaign}]));
  }
  constexpr int kHost = static_cast<int>(Group::host);
  const double spread = variation_.spreads[static_cast<int>(Scope::campaign)][kHost];
  for (std::size_t i = 0; i < values_.size(); ++i) {
    const Unknowns::Unknown& unknown = unknowns_.all()[i];
    if (unknown.scope == Scope::campaign && !unknown.copy && unknown.direction == kHost)
      values_[i] = kSlowStart / spread;
  }
}

std::vector<Terms> OffsetFit::terms_at(std::span<const double> values) const {
  std::vector<Terms> all;
  for (std::size_t batch = 0; batch < batches_.size(); ++batch) {
    Terms logs = unknowns_.start(batch);
    add_scaled(logs, 1, unknowns_.moves(batch, values));
    all.push_back(Belief::terms_at(logs));
  }
  return all;
}

double OffsetFit::prior_scale(std::size_t index) const {
  const Unknowns::Unknown& unknown = unknowns_.all()[index];
  if (unknown.copy) return 1;
  if (steps_ < kPlainSteps && base_.settled && unknown.scope == Scope::build &&
      unknown.direction == static_cast<int>(Group::kernels)) {
    return kLooseStart;
  }
  const int scope = static_cast<int>(unknown.scope);
  return variation_.spreads[scope][unknown.direction] /
         base_.variation.spreads[scope][unknown.direction] *
         variation_.factor(unknown.scope, unknown.amd, unknown.pooled) /
         base_.variation.factor(unknown.scope, unknown.amd, unknown.pooled);
}

// An offset with heavy tails can take the whole of a surprise. On a base the runs are one user's,
// whose slow node must not pass for a slow model, so only the offsets of their own line have them.
bool OffsetFit::is_heavy_tailed(std::size_t index) const {
  const Unknowns::Unknown& unknown = unknowns_.all()[index];
  const bool on_base = base_.settled || base_.dense;
  return !unknown.copy && unknown.scope >= (on_base ? Scope::build : Scope::port);
}

double OffsetFit::deviation(const Residual& residual) const {
  return std::hypot(variation_.errors.deviation(residual.kind, residual.traits), residual.noise);
}

double OffsetFit::share(const Residual& residual) const {
  return shares_[residual.batch] * (is_ttft(residual.kind) ? kFirstTokenWorth : 1);
}

double OffsetFit::weight(const Residual& residual, double most) const {
  const double size = deviation(residual);
  const double odd =
      steps_ < kPlainSteps ? 1 : std::min(student_weight(residual.error / size), most);
  return share(residual) * odd / (size * size);
}

double OffsetFit::cost(std::span<const Residual> residuals, std::span<const double> values) const {
  const auto of = [&](double z, bool heavy) {
    return heavy && steps_ >= kPlainSteps ? student_cost(z) : z * z / 2;
  };
  double sum = 0;
  for (const Residual& each : residuals)
    sum += share(each) * of(each.error / deviation(each), true);
  for (std::size_t i = 0; i < values.size(); ++i) {
    sum += of(values[i] / prior_scale(i), is_heavy_tailed(i));
  }
  return sum;
}

std::vector<double> OffsetFit::solve(std::span<const Residual> residuals, double most,
                                     const std::vector<bool>& hidden) {
  std::vector<Terms> moves;
  for (std::size_t batch = 0; batch < batches_.size(); ++batch)
    moves.push_back(unknowns_.moves(batch, values_));
  said_.assign(batches_.size(), {});
  for (const Residual& each : residuals) {
    if (!hidden.empty() && hidden[each.batch]) continue;
    said_[each.batch].add(each.slopes, dot(each.slopes, moves[each.batch]) - each.error,
                          weight(each, most));
  }
  for (std::size_t i = 0; i < values_.size(); ++i) {
    const double scale = prior_scale(i);
    const bool heavy = is_heavy_tailed(i) && steps_ >= kPlainSteps;
    precisions_[i] =
        (heavy ? std::min(student_weight(values_[i] / scale), most) : 1) / (scale * scale);
  }
  std::vector<double> solved = solver_.solve(precisions_, said_);
  if (solved.empty()) fail("the runs cannot be fitted; check their units");
  return solved;
}

// MacKay's rule: a spread's square is its offsets' sum of squares over how many the runs determine.
void OffsetFit::learn_spreads(std::span<const double> values) {
  struct Tally {
    double squares = 0, determined = 0;
    /// What the runs make of a scale that is now `now`, and was 1 for `worth` offsets before them.
    double scale(double now, double worth) const {
      return std::sqrt((worth + now * now * squares) / (worth + determined));
    }
  };
  std::array<std::array<Tally, kDirectionCount>, kScopeCount> tallies{};
  Tally amd, pools;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Unknowns::Unknown& unknown = unknowns_.all()[i];
    if (unknown.copy || unknown.scope == Scope::shared) continue;
    const auto count = [&](Tally& tally) {
      tally.squares += precisions_[i] * values[i] * values[i];
      tally.determined += 1 - precisions_[i] * solver_.variance(static_cast<int>(i));
    };
    count(tallies[static_cast<int>(unknown.scope)][unknown.direction]);
    if (unknown.amd && unknown.scope >= Scope::port) count(amd);
    if (unknown.pooled && unknown.scope >= Scope::build) count(pools);
  }
  for (int scope = 0; scope < kScopeCount; ++scope) {
    for (int direction = 0; direction < kDirectionCount; ++direction) {
      const double weak = base_.variation.spreads[scope][direction];
      double& spread = variation_.spreads[scope][direction];
      if (weak == 0) continue;
      const double worth = Scope{scope} < Scope::port ? kWideSpreadWorth : kSpreadWorth;
      // The two kinds of launch are few but have many runs each, so they are left to differ freely.
      const bool free = Scope{scope} == Scope::launch;
      const double found =
          tallies[scope][direction].scale(spread / weak, free ? kSpreadWorth : worth);
      spread = weak * (free ? found : std::min(found, kMostWidening));
    }
  }
  variation_.amd_factor = amd.scale(variation_.amd_factor, kSpreadWorth);
  variation_.pools_factor = pools.scale(variation_.pools_factor, kSpreadWorth);
}

std::vector<double> OffsetFit::leverages(std::span<const Residual> residuals) const {
  std::vector<TermCovariance> covariances;
  for (std::size_t batch = 0; batch < batches_.size(); ++batch)
    covariances.push_back(solver_.covariance(batch));
  std::vector<double> all;
  for (const Residual& each : residuals) {
    double variance = 0;
    for (int term = 0; term < kTermCount; ++term) {
      variance += each.slopes.values[term] * dot(covariances[each.batch][term], each.slopes);
    }
    all.push_back(std::min(variance * weight(each, kAnyWeight), 0.9));
  }
  return all;
}

double OffsetFit::step(std::vector<Residual>& residuals, const Reprice& reprice, bool learn) {
  reprice(terms(), true);
  std::vector<double> aim = solve(residuals);
  if (learn && steps_ >= kPlainSteps) {
    solver_.invert();
    variation_.errors =
        fit_errors(residuals, leverages(residuals), variation_.errors, base_.variation.errors);
    learn_spreads(aim);
    aim = solve(residuals);
  }
  const double before = cost(residuals, values_);
  std::vector<double> errors, trial(aim.size());
  for (const Residual& each : residuals) errors.push_back(each.error);
  std::transform(aim.begin(), aim.end(), values_.begin(), aim.begin(), std::minus());
  double longest = kLongestStep;
  for (std::size_t batch = 0; batch < batches_.size(); ++batch) {
    longest = std::max(longest, largest(unknowns_.moves(batch, aim)));
  }
  constexpr int kHalvings = 6;
  double length = kLongestStep / longest;
  for (int halving = 0; halving <= kHalvings; ++halving, length /= 2) {
    if (halving == kHalvings) length = 0;
    for (std::size_t i = 0; i < trial.size(); ++i) trial[i] = values_[i] + length * aim[i];
    reprice(terms_at(trial), false);
    if (cost(residuals, trial) <= before) break;
  }
  values_ = trial;
  double change = 0;
  for (std::size_t i = 0; i < errors.size(); ++i)
    change += std::abs(residuals[i].error - errors[i]);
  return ++steps_ <= kPlainSteps ? 1 : change / static_cast<double>(errors.size());
}

ServingModel OffsetFit::summary(std::span<const double> values,
                                const std::vector<bool>& hidden) const {
  ServingModel model = base_;
  model.variation = variation_;
  summarize({base_, batches_, unknowns_, solver_, values, said_, hidden}, model);
  return model;
}

// Student's t is twice as sharp at its peak as the normal with its 90%, so an offset that no run
// touched would come out surer than it went in. A founding fit learns tails that make up for that.
ServingModel OffsetFit::model(std::span<const Residual> residuals) {
  solve(residuals, base_.settled ? 1 : kAnyWeight);
  solver_.invert();
  return summary(values_, std::vector<bool>(batches_.size()));
}

ServingModel OffsetFit::model_without(std::span<const Residual> residuals,
                                      const std::vector<bool>& hidden) {
  const std::vector<double> values = solve(residuals, kAnyWeight, hidden);
  solver_.invert();
  return summary(values, hidden);
}

}  // namespace speccast
