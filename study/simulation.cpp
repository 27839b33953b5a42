#include "study/simulation.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "io/error.h"
#include "io/statistics.h"
#include "models/engines/refusals.h"
#include "sim/drafts/acceptance_inputs.h"
#include "sim/serving/cache_pool.h"
#include "sim/serving/fleet/cache_transfer.h"
#include "study/settling.h"

namespace speccast {
namespace {

/// Replications go on until they hold this many requests, or this many output tokens.
constexpr double kClosedLoopRequests = 256, kClosedLoopTokens = 1e6;
constexpr double kOpenLoopRequests = 5000;
constexpr int kMostOpenLoopReplications = 32;
/// Rounds of a closed loop that reach its steady state, where the default takes ten.
constexpr int kShortRounds = 4;

constexpr int kLeastSteadyRequests = 200;
constexpr double kStaggeringSpread = 0.3;
/// Steps' worth of prompts that keep a prefill pool full.
constexpr int kPrefillBacklog = 3;
/// Arrivals this far past the capacity need no run to show that they do not settle.
constexpr double kSurelyOverloaded = 1.15;

struct FinishTimes final : Listener {
  std::vector<double> times;
  void on_finish(const FinishedRequest& request) override { times.push_back(request.last_token); }
};

Load load_for(const Case& inputs, bool quick) {
  Load load = resolve_load(inputs);
  if (quick && !load.open_loop() && !inputs.has(col::requests) && load.trace.empty()) {
    const int turns = load.turns, least = load.steady ? 64 : 16;
    const int enough = std::max(least, kShortRounds * load.concurrency);
    load.requests = std::min(load.requests, (enough + turns - 1) / turns * turns);
  }
  return load;
}

void check_trace(const Case& inputs, const Deployment& deployment, const Load& load) {
  try {
    for (const TraceRow& row : load.trace) {
      check_request(deployment, row.prompt_tokens, row.output_tokens);
    }
  } catch (const InputError& error) {
    fail("{}: {}", inputs.text(col::replay), error.what());
  }
}

std::vector<Acceptance> acceptance_for(const Case& inputs, const Deployment& deployment,
                                       const Load& load, const Profile& profile,
                                       std::optional<double> measured_tau) {
  std::vector<Acceptance> all;
  const auto assumed = inputs.real(col::assume_tau);
  if (deployment.depth == 0) {
    // A sweep over depths or drafters may carry one assumed tau down to its plain baseline.
    if (assumed.value_or(1) > 1 && !inputs.has(col::drafter) && !inputs.has(col::depth)) {
      fail("assume_tau is {}, but with no drafter tau is 1; set drafter and depth", *assumed);
    }
    return all;
  }
  for (const Load::Workload& workload : load.workloads) {
    AcceptanceQuery query = acceptance_query(inputs, deployment, workload.label);
    // Under load, requests that differ fall out of step, and a run ends with its slowest.
    query.uneven = load.concurrency != 1;
    if (measured_tau) {
      query.assume_tau = measured_tau;
      query.measured = true;
    }
    all.push_back(profile.acceptance.resolve(query));
  }
  return all;
}

}  // namespace

Simulation::Simulation(const Case& inputs, const Profile& profile, const PredictOptions& options,
                       std::optional<double> measured_tau)
    : deployment(deployment_on(profile, inputs)),
      load(load_for(inputs, options.quick)),
      system(profile.serving.system_of(deployment)),
      acceptance(acceptance_for(inputs, deployment, load, profile, measured_tau)),
      pricer(deployment, profile),
      seed_(options.seed),
      quick_(options.quick),
      recorded_launch_(inputs.has(col::stream_interval) && inputs.text(col::workload) == "random"),
      gpu_price_(inputs.real(col::gpu_price).value_or(deployment.gpu.dollars_per_hour)) {
  check_trace(inputs, deployment, load);
  if (deployment.pools.prefill) {
    prefill_pricer_.emplace(*deployment.pools.prefill, profile);
    transfer_s_ = CacheTransfer(deployment).seconds(static_cast<int>(load.mean_prompt()));
  }
  set_terms(with_host_scaled(profile.serving.terms(system), options.host_scale));
}

void Simulation::set_terms(const Terms& terms) {
  terms_ = terms;
  times_.emplace(pricer, terms);
  if (prefill_pricer_) prefill_times_.emplace(*prefill_pricer_, terms);
  lengthened_.reset();
  capacity_.reset();
  polled_step_s_ = polled_step_s();
}

double Simulation::polled_step_s() const {
  if (load.concurrency == 1) return 0;
  const double answer_s = least_answer_s();
  double requests = load.rate * load.session_requests() * answer_s;
  if (!load.open_loop()) requests = load.concurrency * answer_s / (answer_s + load.think_s);
  // An arrival meets the others: all of them in an open loop, and one fewer in a closed one.
  const double others =
      load.open_loop() ? requests / deployment.replicas : (requests - 1) / deployment.replicas;
  if (others <= 0) return 0;
  const int batch = std::min(1 + static_cast<int>(others / deployment.layout.dp), seats(1));
  const StepShape shape{
      .sequences = batch, .depth = deployment.depth_at(batch), .context = load.mean_prompt()};
  return std::min(others, 1.0) * pricer.seconds(pricer.plan(shape), terms_);
}

double Simulation::polled_wait_s(const Terms& terms) const {
  return terms[Term::front_backlog] * polled_step_s_;
}

double Simulation::stall_ms(const Terms& terms) const {
  if (load.steady || load.open_loop()) return 0;
  return 1e3 * terms[Term::front_stall] * std::min(1.0 * load.concurrency / load.requests, 1.0);
}

double Simulation::front_ms(const Terms& terms) const {
  const double crossing =
      prefill_pricer_ ? terms[Term::handoff] + terms[Term::transfer] * transfer_s_ : 0;
  return 1e3 * (terms[Term::front_request] + polled_wait_s(terms) +
                load.mean_prompt() * terms[Term::front_token] + crossing);
}

double Simulation::least_answer_s() const {
  const StepShape shape{.depth = deployment.depth_at(1), .context = load.mean_prompt()};
  const std::vector<double> through = accepted_by_position();
  const double tau = std::accumulate(through.begin(), through.begin() + shape.depth, 1.0);
  const double alone = load.osl / tau * pricer.seconds(pricer.plan(shape), terms_);
  if (!load.open_loop()) return alone;
  // More than its seats cannot be answered at once, however many arrive.
  const double all_seats = 1.0 * seats(0) * deployment.layout.dp * deployment.replicas;
  return std::min(alone, all_seats / (load.rate * load.session_requests()));
}

int Simulation::replications() const {
  const bool drawn_arrivals = load.open_loop() && load.trace.empty() && load.burstiness > 0;
  if (quick_ || !(drawn_arrivals || load.length_spread > 0 || !acceptance.empty())) return 1;
  const double wanted = drawn_arrivals
                            ? kOpenLoopRequests
                            : std::min(kClosedLoopRequests, kClosedLoopTokens / load.osl);
  const int count = static_cast<int>(std::ceil(wanted / played_load().requests));
  return drawn_arrivals ? std::min(count, kMostOpenLoopReplications) : count;
}

void Simulation::play(const Deployment& fleet, const Load& requests, int replication,
                      const WhatIf& what_if, Listener& listener) {
  const ServerOptions options{.front_request_s = terms_[Term::front_request],
                              .front_token_s = terms_[Term::front_token],
                              .what_if = what_if,
                              .handoff_s = terms_[Term::handoff],
                              .transfer_factor = terms_[Term::transfer],
                              .poll_s = 2 * polled_wait_s(terms_)};
  // A prefill pool that is played alone is the only fleet here that does both jobs.
  const bool prefill_alone = prefill_times_ && !fleet.pools.prefill;
  run_server(fleet, requests, RequestSource(requests, acceptance, seed_, replication),
             prefill_alone ? *prefill_times_ : *times_, options, listener,
             prefill_times_ ? &*prefill_times_ : nullptr);
}

void Simulation::play_once(Listener& listener) {
  if (load.steady && load.open_loop() && !lengthened_) settle();
  play(deployment, played_load(), 0, {}, listener);
}

RunRecord Simulation::play_first(const WhatIf& what_if) {
  RunRecord record(load, pricer, prefill_pricer_ ? &*prefill_pricer_ : nullptr);
  record.start_replication();
  play(deployment, played_load(), 0, what_if, record);
  if (what_if == WhatIf{}) hit_ = record.cached_tokens / record.prompt_tokens;
  return record;
}

RunRecord Simulation::settle() {
  Load& trial = lengthened_.emplace(load);
  lengthen(trial, least_answer_s());
  // What a prefix cache saves is known only after a play.
  bool hopeless = !load.has_prefixes() && load.rate > kSurelyOverloaded * capacity_rate();
  while (!hopeless) {
    RunRecord record = play_first({});
    settled_ = has_settled(trial, record);
    if (settled_) return record;
    if (load.has_prefixes()) capacity_.reset();
    hopeless = load.rate > capacity_rate();
    if (!hopeless && !lengthen_again(trial, mean(record.end_to_end))) return record;
  }
  settled_ = false;
  trial = overload_run(load, 1.0 * seats(1) * deployment.layout.dp * deployment.replicas);
  return play_first({});
}

RunRecord Simulation::play(const WhatIf& what_if) {
  const bool unknown_length = load.steady && load.open_loop() && !lengthened_;
  const bool as_predicted = what_if == WhatIf{};
  if (unknown_length && !as_predicted) settle();
  RunRecord record = unknown_length && as_predicted ? settle() : play_first(what_if);
  for (int replication = 1; replication < replications(); ++replication) {
    record.start_replication();
    play(deployment, played_load(), replication, what_if, record);
  }
  return record;
}

StepShape Simulation::decode_shape(const RunRecord& record) const {
  StepShape shape = record.typical_decode();
  shape.depth = deployment.depth_at(shape.sequences);
  return with_verified(deployment, shape);
}

std::vector<double> Simulation::accepted_by_position() const {
  std::vector<double> through(deployment.depth);
  double steps = 0;
  for (std::size_t i = 0; i < acceptance.size(); ++i) {
    const double share = load.workloads[i].share / acceptance[i].tau();
    steps += share;
    for (int position = 0; position < deployment.depth; ++position) {
      through[position] += share * acceptance[i].by_position()[position];
    }
  }
  for (double& chance : through) chance /= steps;
  return through;
}

ByMetric<double> Simulation::measure(const RunRecord& record) const {
  using enum Metric;
  ByMetric<double> values;
  const std::vector<double> through = accepted_by_position();
  values[tau] = deployment.depth_schedule.empty() || record.steps == 0
                    ? std::accumulate(through.begin(), through.end(), 1.0)
                    : record.step_tokens / record.steps;
  if (record.tpot.empty()) {
    // With one token a request nothing is decoded; these are the times that a second would take.
    values[step_ms] = 1e3 * pricer.seconds(pricer.plan(decode_shape(record)), terms_);
    values[tpot_ms] = values[tpot_mean_ms] = values[step_ms] / values[tau];
  } else {
    values[step_ms] = 1e3 * median(record.step);
    values[tpot_ms] = 1e3 * median(record.tpot);
    values[tpot_mean_ms] = 1e3 * mean(record.tpot);
  }
  values[tok_s_user] = 1e3 / values[tpot_ms];
  values[ttft_ms] = 1e3 * median(record.ttft);
  values[ttft_mean_ms] = 1e3 * mean(record.ttft) + stall_ms(terms_);
  double tokens = 0, seconds = 0;
  for (const RunRecord::Replication& replication : record.replications) {
    tokens += replication.output_tokens;
    seconds += replication.seconds;
  }
  values[tok_s_total] = tokens / seconds;
  values[tok_s_gpu] = values[tok_s_total] / gpus_in_all(deployment);
  values[dollars_per_mtok] = gpu_price_ / (3600 * values[tok_s_gpu]) * 1e6;
  return values;
}

double Simulation::steady_rate(const Deployment& fleet, Load like, int in_flight) {
  like.rate = 0;
  like.steady = false;
  like.concurrency = in_flight;
  like.requests = std::max(kLeastSteadyRequests, kShortRounds * in_flight);
  // Arrivals stagger requests of one length; in a closed loop only a spread of lengths can.
  like.length_spread = std::max(like.length_spread, kStaggeringSpread);
  for (std::size_t i = 0; !load.trace.empty() && std::cmp_less(i, like.requests); ++i) {
    const TraceRow& row = load.trace[i * load.trace.size() / like.requests];
    like.trace.push_back({0, row.prompt_tokens, like.osl == 1 ? 1 : row.output_tokens});
  }
  FinishTimes finishes;
  play(fleet, like, 0, {}, finishes);
  // The first and the last round are the run's start and its drain.
  const int first = in_flight - 1, last = like.requests - in_flight - 1;
  return (last - first) / (finishes.times[last] - finishes.times[first]);
}

int Simulation::seats(double output_share) const {
  const CachePool cache(deployment);
  const bool shares = load.has_prefixes() && deployment.settings.prefix_cache && !prefill_pricer_;
  const std::int64_t shared = shares ? load.shared_isl * cache.per_token() : 0;
  const std::int64_t each =
      cache.footprint(static_cast<int>(load.mean_prompt() + output_share * load.osl)) - shared;
  return static_cast<int>(
      std::clamp<std::int64_t>((cache.capacity() - shared) / std::max<std::int64_t>(each, 1), 1,
                               cache.seats(load.mean_prompt() + load.osl)));
}

double Simulation::capacity_rate() {
  if (capacity_) return *capacity_;
  const Load like = single_requests(load, hit_);
  Deployment one = deployment;
  one.replicas = 1;
  const int groups = deployment.layout.dp;
  // Requests are half written on average, but a cache filled by that measure may thrash.
  double best = steady_rate(one, like, seats(1) * groups);
  if (seats(0.55) > seats(1)) best = std::max(best, steady_rate(one, like, seats(0.55) * groups));
  best *= deployment.replicas;

  if (const auto& prefill = deployment.pools.prefill) {
    // Requests on their way through the prefill pool leave seats empty, unless there are more.
    const int prompts = 1 + static_cast<int>(prefill->max_tokens / (like.isl * (1 - hit_) + 1));
    const int backlog = kPrefillBacklog * std::min(prompts, prefill->max_seqs) * prefill->layout.dp;
    best =
        std::max(best, deployment.replicas * steady_rate(one, like, seats(1) * groups + backlog));
    Deployment alone = *prefill;
    alone.replicas = 1;
    alone.pools.job = PoolSplit::Job::both;
    Load prompts_only = like;
    prompts_only.osl = 1;
    best = std::min(best, prefill->replicas * steady_rate(alone, prompts_only, backlog));
  }
  return *(capacity_ = best / load.session_requests());
}

}  // namespace speccast
