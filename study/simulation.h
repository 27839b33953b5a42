#pragma once

#include <array>
#include <optional>

#include "sim/profile.h"
#include "sim/serving/run_record.h"
#include "sim/serving/server.h"
#include "study/predict.h"

namespace speccast {

/// One value for each metric.
template <typename T>
struct ByMetric {
  std::array<T, kMetricNames.size()> values{};
  T& operator[](Metric metric) { return values[static_cast<int>(metric)]; }
  const T& operator[](Metric metric) const { return values[static_cast<int>(metric)]; }
};

inline constexpr auto kMetrics = [] {
  std::array<Metric, kMetricNames.size()> all{};
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = static_cast<Metric>(i);
  return all;
}();

/// A case made ready to play on a profile, which must outlive it.
class Simulation {
 public:
  /// Throws InputError on a bad case, and Impossible on one that cannot run.
  /// A run's `measured_tau` shifts the profile's acceptance until the case has that tau.
  Simulation(const Case& inputs, const Profile& profile, const PredictOptions& options,
             std::optional<double> measured_tau = {});
  Simulation(const Simulation&) = delete;
  Simulation& operator=(const Simulation&) = delete;

  const Deployment deployment;
  const Load load;
  const System system;
  const std::vector<Acceptance> acceptance;  ///< By workload; empty without speculation.
  const StepPricer pricer;

  const Terms& terms() const { return terms_; }
  void set_terms(const Terms& terms);

  /// Enough replications to steady the medians. The first play of a steady open loop also finds
  /// how long it has to be, and later ones keep that length.
  RunRecord play(const WhatIf& what_if = {});
  void play_once(Listener& listener);

  /// The metrics of what `play` gave.
  ByMetric<double> measure(const RunRecord& record) const;
  /// False once a play has shown that an open loop which should settle does not.
  bool settled() const { return settled_; }
  /// What of a mean request's TTFT is neither steps nor queues, under those terms.
  double front_ms(const Terms& terms) const;
  /// What a benchmark's opening requests, which meet a cold server, add to its mean TTFT.
  double stall_ms(const Terms& terms) const;
  /// The most arrivals a second that the server finishes in a steady state, at the share of cache
  /// hits of the last play.
  double capacity_rate();
  /// Requests that one attention group holds at once, with that share of their output written.
  int seats(double output_share) const;

  /// The typical step that only decodes.
  StepShape decode_shape(const RunRecord& record) const;
  /// The share of all steps that are accepted through each position.
  std::vector<double> accepted_by_position() const;
  bool single_stream() const {
    const int streams = deployment.pools.prefill ? 1 : deployment.replicas * deployment.layout.dp;
    return load.concurrency > 0 && load.concurrency <= streams;
  }
  /// Whether the case is a benchmark recipe with its launch on record, down to how it streams.
  /// Other launches leave more to the engine's defaults and the machine, and scatter more.
  bool recorded_launch() const { return recorded_launch_; }
  double gpu_price() const { return gpu_price_; }

 private:
  const Load& played_load() const { return lengthened_ ? *lengthened_ : load; }
  int replications() const;
  /// From the price of one stream's step: how long a request is answered for, at the least.
  double least_answer_s() const;
  /// A busy server looks for new requests every few steps: this is one, less for a server often
  /// idle.
  double polled_step_s() const;
  double polled_wait_s(const Terms& terms) const;
  RunRecord play_first(const WhatIf& what_if);
  RunRecord settle();
  /// Requests a second of `fleet`, with so many in flight and the lengths of `like`.
  double steady_rate(const Deployment& fleet, Load like, int in_flight);
  void play(const Deployment& fleet, const Load& requests, int replication, const WhatIf& what_if,
            Listener& listener);

  std::uint64_t seed_;
  bool quick_, recorded_launch_;
  double gpu_price_;
  Terms terms_;
  std::optional<StepPricer> prefill_pricer_;
  std::optional<RememberedTimes> times_, prefill_times_;
  double polled_step_s_ = 0;
  double transfer_s_ = 0;  ///< Of the mean prompt, at the link's full rate.
  std::optional<Load> lengthened_;
  bool settled_ = true;
  double hit_ = 0;
  std::optional<double> capacity_;
};

}  // namespace speccast
