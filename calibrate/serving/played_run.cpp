#include "calibrate/serving/played_run.h"

#include <algorithm>
#include <cmath>

#include "study/uncertainty/doubt.h"
#include "study/uncertainty/noise.h"
#include "study/uncertainty/traits.h"

namespace speccast {
namespace {

constexpr double kProbe = 0.05, kQueueProbe = 0.2;

bool is_speed(Metric metric) {
  return metric == Metric::tok_s_user || metric == Metric::tpot_ms ||
         metric == Metric::tpot_mean_ms;
}

/// A run that measured its tau is played with it, so that acceptance has no part in its error. The
/// tau of a mix of depths or workloads is that of none of them, and is allowed for afterwards.
std::optional<double> played_tau(const Run& run) {
  const Case& inputs = run.inputs;
  const bool drafts = inputs.integer(col::depth).value_or(0) > 0 &&
                      inputs.text(col::drafter) != name_of(Family::none);
  return drafts && has_one_draft(run) ? run.tau : std::nullopt;
}

}  // namespace

bool is_timed(const Run& run) {
  return run.step_ms || run.tok_s_user || run.tok_s_total || run.tpot_ms || run.ttft_ms ||
         run.tpot_mean_ms || run.ttft_mean_ms;
}

PlayedRun::PlayedRun(const Run& run, const Profile& profile, const PredictOptions& options,
                     int untold)
    : run_(&run),
      shared_(std::sqrt(untold)),
      simulation_(std::make_unique<Simulation>(run.inputs, profile, options, played_tau(run))) {}

void PlayedRun::play(const Terms& terms) {
  simulation_->set_terms(terms);
  const RunRecord record = simulation_->play();
  values_ = simulation_->measure(record);
  response_.emplace(*simulation_, record, values_);
  noise_ = sampling_noise(*simulation_, record, response_->tau_slopes());
  for (const Metric metric : kMetrics) traits_[metric] = traits_of(*simulation_, record, metric);
  gains_.values.fill(1);
  if (simulation_->load.open_loop()) {
    const ByMetric<double> slower = queue_response(*simulation_, values_, {std::exp(kProbe)});
    for (const Metric metric : kMetrics) {
      const double least = is_throughput(metric) ? 0 : 1;
      gains_[metric] = std::max(least, direction_of(metric) * slower[metric] / kProbe);
    }
  }
  if (simulation_->deployment.pools.prefill && !simulation_->load.open_loop()) {
    // In a closed loop, a prefill pool that limits the fleet holds every request that is not being
    // answered, so the first token moves by far more than the pool's steps do.
    const ByMetric<double> slower =
        queue_response(*simulation_, values_, {.prefill_slowdown = std::exp(kQueueProbe)});
    for (const Metric metric : {Metric::ttft_ms, Metric::ttft_mean_ms})
      gains_[metric] = std::max(1.0, slower[metric] / kQueueProbe);
  }
  // This forgets the step times that the play remembered, which thousands of runs could not keep.
  simulation_->set_terms(terms);
}

FirstTokenTimes PlayedRun::first_token() const {
  return {values_[Metric::ttft_ms], values_[Metric::ttft_mean_ms]};
}

std::vector<Observation> PlayedRun::observations(bool means) const {
  std::vector<Observation> all;
  bool has_speed = false;
  for (const auto& [metric, value] : readings_of(*run_, means)) {
    // A step time says all that a speed would, and is free of the noise of acceptance.
    const bool speed = metric == Metric::step_ms || is_speed(metric);
    const bool repeats_speed = is_throughput(metric) && simulation_->single_stream();
    const bool repeats_ttft = metric == Metric::ttft_mean_ms && run_->ttft_ms &&
                              run_->ttft_mean_ms && simulation_->single_stream();
    if (metric == Metric::tau || repeats_ttft || ((speed || repeats_speed) && has_speed)) continue;
    has_speed |= speed;
    Observation seen{metric,         value,          values_[metric],
                     noise_[metric], gains_[metric], error_kind(*simulation_, metric),
                     traits_[metric]};
    if (metric == Metric::step_ms && simulation_->single_stream())
      seen.traits[static_cast<int>(Trait::counted)] = 1;
    const double slope = response_->tau_slopes()[metric];
    if (run_->tau) {
      seen.played *= std::pow(*run_->tau / values_[Metric::tau], slope);
      // The run's own tau takes out the noise of its prompts, all but the median's part.
      const double explained = std::pow(slope * noise_[Metric::tau], 2);
      seen.noise = std::sqrt(std::max(seen.noise * seen.noise - explained, explained / 2));
    } else {
      seen.noise = std::hypot(
          seen.noise, shared_ * slope * acceptance_doubt(*simulation_, values_[Metric::tau]));
    }
    // Under queues the model's error in step times is amplified as any change of them is.
    const double amplified = std::max(seen.gain - 1, 0.0) * kProbe;
    seen.noise = std::hypot(seen.noise, amplified);
    all.push_back(seen);
  }
  return all;
}

std::optional<Run> PlayedRun::with_implied_tau(bool means, const ServingModel& model) const {
  const Deployment& deployment = simulation_->deployment;
  if (run_->tau || !run_->accept_by_position.empty() || deployment.depth == 0) return std::nullopt;
  for (const auto& [metric, value] : readings_of(*run_, means)) {
    if (!is_speed(metric) && !(is_throughput(metric) && !simulation_->load.open_loop())) continue;
    const double slope = response_->tau_slopes()[metric];
    const double step_error = run_->step_ms ? *run_->step_ms / values_[Metric::step_ms] : 1;
    const double played = values_[metric] * std::pow(step_error, direction_of(metric));
    Run implied{.inputs = run_->inputs, .place = run_->place};
    implied.tau = values_[Metric::tau] * std::pow(value / played, 1 / slope);
    if (!(*implied.tau >= 1 &&
          *implied.tau <= deployment.drafter.draft(deployment.depth).most_tokens()))
      return std::nullopt;
    if (run_->step_ms) return implied;
    const Terms slopes = response_->slopes(simulation_->terms())[metric];
    const double common = std::sqrt(model.belief(simulation_->system).variance(slopes));
    const double own = model_error(model, error_kind(*simulation_, metric), simulation_->system,
                                   deployment, traits_[metric], 0);
    implied.tau_doubt = std::hypot(shared_ * common, own) / std::abs(slope);
    return implied;
  }
  return std::nullopt;
}

}  // namespace speccast
