#include "sim/prices/step_events.h"

#include <algorithm>
#include <cmath>

namespace speccast {
namespace {

/// Host-started ops in a layer of a piecewise graph: a piece, the cache write and attention.
constexpr int kPiecewiseOps = 4;

/// Serves its work in the order given, as a thread or a CUDA stream does. An event's time then
/// follows from those it waits for, and needs no queue.
class Resource {
 public:
  /// Returns when the work ends.
  double run(double seconds, double after = 0) {
    busy_ += seconds;
    return free_at_ = std::max(free_at_, after) + seconds;
  }
  double busy() const { return busy_; }

 private:
  double free_at_ = 0, busy_ = 0;
};

double scheduling_seconds(const StepCost& cost, const Terms& terms) {
  return terms[Term::host_step] + cost.sequences * terms[Term::host_sequence] +
         cost.chunks * terms[Term::host_chunk];
}

/// Host work that needs the last step's results and comes before this step's first kernel.
double sync_seconds(const StepCost& cost, const Terms& terms) {
  const Drafting drafting = drafting_of(cost.family);
  double for_draft = cost.drafted_tokens * terms[Term::sync_token];
  if (drafting != Drafting::none)
    for_draft += terms[Term::sync_verify] + cost.sequences * terms[Term::sync_drafting];
  if (drafting == Drafting::lookup) for_draft += terms[Term::sync_lookup];
  if (drafting == Drafting::block) for_draft += terms[Term::sync_block];
  return terms[Term::sync_step] + cost.sequences * terms[Term::sync_sequence] +
         (cost.prompts ? terms[Term::sync_prefill] : 0) +
         (cost.groups > 1 ? std::log2(cost.groups) * terms[Term::sync_groups] : 0) +
         terms[Term::draft_host] * for_draft;
}

int host_started_ops(const PassCost& pass, Launch launch) {
  if (launch == Launch::graph) return 0;
  return launch == Launch::piecewise ? kPiecewiseOps * pass.layers : pass.ops;
}

PlayedStep play(const StepCost& cost, const EngineRules& rules, const Terms& terms, double slow) {
  Resource host, gpu, link;
  const auto on_host = [&](double seconds) { return host.run(slow * seconds); };
  // Kernels run while the host is still starting later ones, but cannot end before it has.
  const auto run_pass = [&](const PassCost& pass, double ready, double after, double more = 0) {
    const double launched =
        on_host(host_started_ops(pass, cost.launch) * terms[Term::host_launch] + more);
    const double computed = gpu.run(std::max(pass.gpu, pass.least), std::max(ready, after));
    return std::max(link.run(pass.exposed_link(), computed), launched);
  };

  double done = run_pass(cost.passes.front(), on_host(sync_seconds(cost, terms)), 0);
  if (cost.family != Family::none) on_host(terms[Term::draft_host] * terms[Term::host_verify]);
  bool captured = false;
  for (auto pass = cost.passes.begin() + 1; pass != cost.passes.end(); ++pass) {
    // Beside a target that is captured whole, vLLM long ran its drafter as piecewise graphs.
    const bool piecewise = cost.launch == Launch::graph && !rules.one_draft_graph;
    const double layers = piecewise ? pass->layers * terms[Term::host_draft_layer] : 0;
    for (int i = 0; i < pass->repeat; ++i) {
      // An engine that drafts in one graph prepares all passes at once, and waits only for that.
      const double share = captured ? 0 : terms[Term::draft_host];
      done = run_pass(*pass, on_host(share * terms[Term::host_pass]),
                      done + slow * share * terms[Term::sync_pass], layers);
      captured = rules.one_draft_graph;
    }
  }
  // The next step is scheduled while this one runs, unless the engine waits for its results.
  const double scheduling = scheduling_seconds(cost, terms);
  const double waited = cost.overlapped ? 0 : slow * scheduling * terms[Term::unoverlapped];
  return {std::max(done + waited, on_host(scheduling)), host.busy()};
}

}  // namespace

PlayedStep play_step(const StepCost& cost, const EngineRules& rules, const Terms& terms) {
  // Gauss-Hermite points and weights for a deviation of 6%.
  constexpr std::pair<double, double> kSpeeds[]{
      {0.829, 0.0113}, {0.919, 0.2221}, {1, 0.5332}, {1.081, 0.2221}, {1.171, 0.0113}};
  PlayedStep mean;
  for (const auto& [slow, weight] : kSpeeds) {
    const PlayedStep played = play(cost, rules, terms, slow);
    mean.seconds += weight * played.seconds;
    mean.host_busy += weight * played.host_busy;
  }
  return mean;
}

}  // namespace speccast
