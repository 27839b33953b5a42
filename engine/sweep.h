#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/routes.h"
#include "models/find_op.h"
#include "models/plan.h"

namespace speccast::engine {

inline constexpr int kMaxSweepSteps = 10'000, kMaxStepTokens = 32'768;

/// The axes of a sweep. Every combination of the first five is a decode step.
struct SweepAxes {
  std::vector<int> experts{0};  ///< Routed experts in a layer; 0 for the model's own.
  std::vector<int> contexts{1024, 8192, 32768};
  std::vector<int> batches{1, 4, 16, 64};
  std::vector<int> widths{1, 2, 4, 8, 16};
  std::vector<int> touched{0};                ///< 0 leaves it to the routing.
  std::vector<int> prompts{512, 2048, 8192};  ///< Tokens of a prefill step; 0 for none.
};

SweepAxes quick_axes();

/// One step to measure.
struct Job {
  Case inputs;
  std::shared_ptr<const Deployment> deployment;  ///< Shared by jobs that use the same weights.
  std::shared_ptr<const Routing> routing;
  int touched = 0;
  StepShape shape;
  StepPlan plan;  ///< With the load of the imposed routing in its Experts, and without `left_out`.
  std::map<Role, std::string> left_out;  ///< Ops that have no kernel, each with the reason.
  std::string why_no_step;               ///< Empty if it runs whole, and not only op by op.

  /// Sets the three fields above from those before them.
  void make_plan();
  /// Empty for a pass without routed experts.
  Routes routes(const Pass& pass) const;
  double experts_touched() const;
};

TokenRuns token_runs(const Pass& pass, const StepShape& shape);

using speccast::find_op;

/// Throws InputError if the inputs are bad or the sweep is too large.
std::vector<Job> plan_sweep(const Case& inputs, const Gpu& gpu, const SweepAxes& axes,
                            const Routing& routing);

/// What the sweep cannot measure and why, as a file's notes: `ops_left_out` and `steps_left_out`.
/// Empty if it measures everything.
std::map<std::string, std::string> omissions(std::span<const Job> jobs);

/// Each collective from 4 KiB to 256 MiB, among 2, 4, 8... and all of `ranks` ranks.
std::vector<Collective> plan_link_sweep(int ranks, int ranks_per_node);

/// The chance of each draft, given the one before, at which `depth` drafts give `tau` tokens a
/// step.
double rate_for_tau(double tau, int depth);

}  // namespace speccast::engine
