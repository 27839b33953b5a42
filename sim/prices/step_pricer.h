#pragma once

#include <optional>

#include "models/plan.h"
#include "sim/drafts/routing.h"
#include "sim/prices/kernel_curves.h"
#include "sim/prices/op_scales.h"
#include "sim/prices/step_events.h"
#include "sim/prices/step_parts.h"

namespace speccast {

struct Profile;

/// A step's plan as its engine would run it: padded to a captured graph, if one is large enough.
struct PlannedStep {
  StepShape shape;
  Launch launch = Launch::graph;
  StepPlan plan;
};

/// Turns shapes of step into times, for one deployment, which must outlive it.
class StepPricer {
 public:
  /// With `experts_touched`, that stands for the routing model in the target's layers.
  StepPricer(const Deployment& deployment, const Profile& profile,
             std::optional<double> experts_touched = {});

  PlannedStep plan(StepShape shape) const;
  StepCost cost(const PlannedStep& step, const Terms& terms) const;
  double seconds(const StepCost& cost, const Terms& terms) const;
  double seconds(const PlannedStep& step, const Terms& terms) const;

  /// How the step's seconds move with the logarithm of each term.
  Terms slopes(const PlannedStep& step, const Terms& terms) const;

  /// The host's source is left for the caller, who knows what the terms were fitted to.
  StepParts parts(const StepShape& shape, const Terms& terms) const;
  /// The share of the GPU's and link's time that no measurement stands behind.
  double datasheet_share(const PlannedStep& step, const Terms& terms) const;
  /// What its weights, caches and activations take at the memory's datasheet rate.
  double roofline_seconds(const PlannedStep& step, const Terms& terms) const;

  const Deployment& deployment() const { return deployment_; }

 private:
  Source source_of(const Op& op) const;
  ExpertLoad expert_load(const Pass& pass, const Experts& op, const Terms& terms) const;
  PassShares shares_of(const Pass& pass, const Terms& terms) const;
  /// Calls `visit(op, role, count)` for every op of one run of the pass, with its experts routed.
  template <typename Visit>
  void route_ops(const Pass& pass, const Terms& terms, Visit visit) const;
  /// `by_gpu` and `by_link` are what the step gains for each second of the pass's kernels and
  /// collectives.
  void add_kernel_slopes(const Pass& pass, const Terms& terms, double by_gpu, double by_link,
                         Terms& slopes) const;
  /// Calls `visit(op, role, count, seconds each)` for every op of one run of the pass.
  template <typename Visit>
  void price_ops(const Pass& pass, const Terms& terms, Visit visit) const;

  const Deployment& deployment_;
  OpPricer kernels_;
  std::optional<Router> target_router_, draft_router_;
  std::optional<double> experts_touched_;
  EngineRules rules_;
};

}  // namespace speccast
