#include "sim/prices/step_pricer.h"

#include <algorithm>
#include <cmath>

#include "models/find_op.h"
#include "models/op_weights.h"
#include "sim/prices/op_scales.h"
#include "sim/profile.h"

namespace speccast {
namespace {

constexpr double kNudge = 1e-4;
/// A part takes the worst source among those that make at least this share of it.
constexpr double kTellingShare = 0.2;

Op routed(Experts experts, const ExpertLoad& load) {
  experts.touched = load.rank_touched;
  experts.rows = load.rank_rows;
  return experts;
}

/// With two-batch overlap each half of the batch reads the weights, and exchanges its tokens with
/// the experts while the other half computes.
bool runs_in_halves(const Deployment& deployment, const StepShape& shape) {
  return deployment.pools.two_batch_overlap && deployment.layout.dp > 1 &&
         (shape.sequences > 1 || shape.prefill_tokens > 1);
}

TokenGroups token_groups(const Deployment& deployment, const Pass& pass, const Experts& op) {
  const int sequences = std::min(pass.sequences * deployment.layout.dp, op.tokens / pass.width);
  const int prompt_tokens = op.tokens - sequences * pass.width;
  return {sequences, pass.width, prompt_tokens > 0 ? 1 : 0, prompt_tokens};
}

Terms nudged(Terms terms, Term term) {
  terms[term] *= 1 + kNudge;
  return terms;
}

std::optional<Router> router_for(const Model& model, const Profile& profile) {
  if (!model.moe) return std::nullopt;
  return profile.routing.router(model.moe->experts, model.moe->top_k);
}

/// Seconds by where their price came from.
struct SourceTally {
  std::array<double, 3> seconds{};

  double total() const { return seconds[0] + seconds[1] + seconds[2]; }
  Source source() const {
    for (const Source worst : {Source::datasheet, Source::fitted}) {
      if (seconds[static_cast<int>(worst)] > kTellingShare * total()) return worst;
    }
    return total() > 0 ? Source::measured : Source::fitted;
  }
};

std::string bound_by(const Terms& slopes) {
  using enum Term;
  double host = 0;
  for (const TermInfo& info : term_table()) host += is_host_term(info.term) ? slopes[info.term] : 0;
  const std::pair<double, const char*> causes[]{
      {host, "host"},
      {slopes[dense_memory] + slopes[expert_memory] + slopes[decode_attention], "memory"},
      {slopes[dense_compute] + slopes[expert_compute] + slopes[prefill_attention], "compute"},
      {slopes[floor] + slopes[small_ops], "launch"},
      {slopes[link_latency] + slopes[link_bandwidth], "link"}};
  return std::max_element(std::begin(causes), std::end(causes),
                          [](const auto& a, const auto& b) { return a.first < b.first; })
      ->second;
}

}  // namespace

StepPricer::StepPricer(const Deployment& deployment, const Profile& profile,
                       std::optional<double> experts_touched)
    : deployment_(deployment),
      kernels_(profile.kernels.pricer(deployment)),
      target_router_(router_for(deployment.model, profile)),
      draft_router_(router_for(deployment.drafter.body, profile)),
      experts_touched_(experts_touched),
      rules_(rules_of(deployment)) {}

PlannedStep StepPricer::plan(StepShape shape) const {
  shape = with_verified(deployment_, shape);
  const Capture capture = capture_for(deployment_, shape);
  shape.padding = capture.padding;
  PlannedStep step{shape, capture.launch, plan_step(deployment_, shape)};
  if (!runs_in_halves(deployment_, shape)) return step;
  const auto half = [](int count) { return (count + 1) / 2; };
  for (int* count : {&shape.sequences, &shape.prefill_sequences, &shape.prefill_tokens,
                     &shape.padding, &shape.replica_tokens}) {
    *count = half(*count);
  }
  step.plan.passes[0] = std::move(plan_step(deployment_, shape).passes[0]);
  for (Block& block : step.plan.passes[0].blocks) block.repeat *= 2;
  return step;
}

Source StepPricer::source_of(const Op& op) const {
  // Only the experts' exchange has tables that cross a network.
  const auto* link = std::get_if<Collective>(&op);
  const bool untimed =
      link != nullptr && link->nodes > 1 && link->exchange == Collective::Exchange::none;
  return untimed ? Source::datasheet : kernels_.source(op);
}

ExpertLoad StepPricer::expert_load(const Pass& pass, const Experts& op, const Terms& terms) const {
  const bool target = pass.kind == Pass::Kind::target;
  ExpertLoad load = (target ? target_router_ : draft_router_)
                        ->load(token_groups(deployment_, pass, op), deployment_.layout.ep,
                               terms[Term::agreement]);
  // Scaled as a logarithm, the busiest group stays above the mean and grows smoothly. That spare
  // copies even it out as a square root is an assumption: no run records them.
  const Layout& layout = deployment_.layout;
  const double groups = layout.ep, mean_rows = 1.0 * op.tokens * op.top_k / groups;
  if (groups > 1 && load.rank_rows > mean_rows) {
    const double power = terms[Term::imbalance] / std::sqrt(1 + layout.spare_experts / groups);
    load.rank_rows = mean_rows * std::min(std::pow(load.rank_rows / mean_rows, power), groups);
  }
  if (layout.spare_experts > 0) {
    const double copies = 1 + 1.0 * layout.spare_experts / op.experts;
    load.rank_touched = std::min({load.rank_touched * copies, 1.0 * op.local_experts,
                                  std::max(load.rank_rows, load.rank_touched)});
  }
  if (target && experts_touched_) {
    load.rank_touched =
        std::min<double>(load.rank_touched * *experts_touched_ / load.touched, op.local_experts);
    load.touched = *experts_touched_;
  }
  return load;
}

PassShares StepPricer::shares_of(const Pass& pass, const Terms& terms) const {
  PassShares shares{pass.prefill_tokens /
                    std::max(1.0 * pass.prefill_tokens + pass.sequences * pass.width, 1.0)};
  const bool verifies = pass.kind == Pass::Kind::target && pass.width > 1;
  if (const Experts* op = verifies ? find_op<Experts>(pass) : nullptr) {
    TokenGroups tokens = token_groups(deployment_, pass, *op);
    const auto touched = [&] {
      return target_router_->load(tokens, 1, terms[Term::agreement]).touched;
    };
    const double all = experts_touched_.value_or(touched());
    tokens.width = 1;
    shares.drafted = all > 0 ? std::max(1 - touched() / all, 0.0) : 0;
  }
  return shares;
}

template <typename Visit>
void StepPricer::route_ops(const Pass& pass, const Terms& terms, Visit visit) const {
  std::optional<ExpertLoad> load;
  for (const Block& block : pass.blocks) {
    for (const auto& [role, op] : block.ops) {
      if (const auto* experts = std::get_if<Experts>(&op)) {
        if (!load) load = expert_load(pass, *experts, terms);
        visit(routed(*experts, *load), role, block.repeat);
      } else {
        visit(op, role, block.repeat);
      }
    }
  }
}

template <typename Visit>
void StepPricer::price_ops(const Pass& pass, const Terms& terms, Visit visit) const {
  const double factor = pass.kind == Pass::Kind::draft ? terms[Term::draft_kernels] : 1;
  const PassShares shares = shares_of(pass, terms);
  route_ops(pass, terms, [&](const Op& op, Role role, int count) {
    visit(op, role, count, factor * kernels_.price(op, scales_of(op, role, terms, shares)));
  });
}

StepCost StepPricer::cost(const PlannedStep& step, const Terms& terms) const {
  const StepShape& shape = step.shape;
  StepCost cost{.launch = step.launch,
                .sequences = shape.sequences + shape.prefill_sequences,
                .family = shape.depth > 0 ? deployment_.drafter.family : Family::none,
                .drafted_tokens = shape.sequences * (shape.width() - 1),
                .chunks = 1.0 * shape.sequences / deployment_.stream_interval,
                .prompts = shape.prefill_tokens > 0,
                .groups = deployment_.layout.dp,
                .overlapped = deployment_.settings.overlap_schedule};
  cost.passes.reserve(step.plan.passes.size());
  for (const Pass& pass : step.plan.passes) {
    const bool halves = pass.kind == Pass::Kind::target && runs_in_halves(deployment_, shape);
    PassCost sum{pass.repeat};
    for (const Block& block : pass.blocks) sum.layers += block.layer ? block.repeat : 0;
    price_ops(pass, terms, [&](const Op& op, Role role, int count, double seconds) {
      if (halves && is_exchange(role)) sum.exchange += count * seconds;
      (std::holds_alternative<Collective>(op) ? sum.link : sum.gpu) += count * seconds;
      sum.ops += count;
      sum.least += count * weight_bytes(op) / deployment_.gpu.memory_bytes_per_s;
    });
    cost.passes.push_back(sum);
  }
  return cost;
}

double StepPricer::seconds(const StepCost& cost, const Terms& terms) const {
  return play_step(cost, rules_, terms).seconds;
}

double StepPricer::seconds(const PlannedStep& step, const Terms& terms) const {
  return seconds(cost(step, terms), terms);
}

void StepPricer::add_kernel_slopes(const Pass& pass, const Terms& terms, double by_gpu,
                                   double by_link, Terms& slopes) const {
  const double factor = pass.kind == Pass::Kind::draft ? terms[Term::draft_kernels] : 1;
  const PassShares shares = shares_of(pass, terms);
  Terms moved = terms;
  route_ops(pass, terms, [&](const Op& op, Role role, int count) {
    const double weight =
        factor * count * (std::holds_alternative<Collective>(op) ? by_link : by_gpu);
    const CurveScales scales = scales_of(op, role, terms, shares);
    const double price = kernels_.price(op, scales);
    if (pass.kind == Pass::Kind::draft) slopes[Term::draft_kernels] += weight * price;
    for (const TermInfo& info : term_table()) {
      if (!is_kernel_term(info.term)) continue;
      moved[info.term] *= 1 + kNudge;
      const CurveScales other = scales_of(op, role, moved, shares);
      const auto* experts = std::get_if<Experts>(&op);
      if (experts != nullptr && (info.term == Term::agreement || info.term == Term::imbalance)) {
        const Op rerouted = routed(*experts, expert_load(pass, *experts, moved));
        slopes[info.term] +=
            weight *
            (kernels_.price(rerouted, scales_of(rerouted, role, terms, shares_of(pass, moved))) -
             price) /
            kNudge;
      } else if (other.floor != scales.floor || other.memory != scales.memory ||
                 other.compute != scales.compute) {
        slopes[info.term] += weight * (kernels_.price(op, other) - price) / kNudge;
      }
      moved[info.term] = terms[info.term];
    }
  });
}

Terms StepPricer::slopes(const PlannedStep& step, const Terms& terms) const {
  StepCost here = cost(step, terms);
  const double base = seconds(here, terms);
  const auto slope_in = [&](double& part) {
    const double was = part;
    part += kNudge * base;
    const double moved = seconds(here, terms);
    part = was;
    return (moved - base) / (kNudge * base);
  };
  Terms slopes;
  for (std::size_t i = 0; i < here.passes.size(); ++i) {
    add_kernel_slopes(step.plan.passes[i], terms, slope_in(here.passes[i].gpu),
                      slope_in(here.passes[i].link), slopes);
  }
  for (const TermInfo& info : term_table()) {
    if (!is_kernel_term(info.term))
      slopes[info.term] = (seconds(here, nudged(terms, info.term)) - base) / kNudge;
  }
  return slopes;
}

StepParts StepPricer::parts(const StepShape& shape, const Terms& terms) const {
  const PlannedStep step = plan(shape);
  StepParts parts;
  SourceTally target, draft, link;
  for (const Pass& pass : step.plan.passes) {
    const bool is_target = pass.kind == Pass::Kind::target;
    price_ops(pass, terms, [&](const Op& op, Role, int count, double seconds) {
      const bool collective = std::holds_alternative<Collective>(op);
      SourceTally& tally = collective ? link : is_target ? target : draft;
      tally.seconds[static_cast<int>(source_of(op))] += pass.repeat * count * seconds;
      if (!is_target || collective) return;
      parts.bytes_read += count * bytes_moved(op);
      if (const auto* experts = std::get_if<Experts>(&op)) {
        parts.experts_touched = expert_load(pass, *experts, terms).touched;
      }
    });
  }
  StepShape plain = shape;
  plain.depth = plain.replica_tokens = plain.verified = 0;
  StepPricer as_routed = *this;
  if (shape.depth > 0) as_routed.experts_touched_.reset();
  const double forward = std::min(as_routed.cost(plan(plain), terms).passes[0].gpu, target.total());
  const StepCost priced = cost(step, terms);
  const PlayedStep played = play_step(priced, rules_, terms);
  parts.forward_ms = 1e3 * forward;
  parts.verify_ms = shape.depth > 0 ? 1e3 * (target.total() - forward) : 0;
  parts.draft_ms = 1e3 * draft.total();
  parts.communication_ms =
      1e3 * (link.total() - priced.passes[0].link + priced.passes[0].exposed_link());
  parts.host_ms = std::max(0.0, 1e3 * played.seconds - parts.total_ms());
  parts.host_busy_ms = 1e3 * played.host_busy;
  parts.forward_source = parts.verify_source = target.source();
  parts.draft_source = draft.source();
  parts.communication_source = link.source();
  parts.bound = bound_by(slopes(step, terms));
  return parts;
}

double StepPricer::roofline_seconds(const PlannedStep& step, const Terms& terms) const {
  double bytes = 0;
  for (const Pass& pass : step.plan.passes) {
    route_ops(pass, terms, [&](const Op& op, Role, int count) {
      if (!std::holds_alternative<Collective>(op)) bytes += pass.repeat * count * bytes_moved(op);
    });
  }
  return bytes / deployment_.gpu.memory_bytes_per_s;
}

double StepPricer::datasheet_share(const PlannedStep& step, const Terms& terms) const {
  SourceTally tally;
  for (const Pass& pass : step.plan.passes) {
    price_ops(pass, terms, [&](const Op& op, Role, int count, double seconds) {
      // Small ops have no tables on any GPU; a fitted term of their own carries their uncertainty.
      const bool small =
          std::holds_alternative<Elementwise>(op) || std::holds_alternative<Sample>(op);
      const Source source = small ? Source::fitted : source_of(op);
      tally.seconds[static_cast<int>(source)] += pass.repeat * count * seconds;
    });
  }
  return tally.seconds[static_cast<int>(Source::datasheet)] / tally.total();
}

}  // namespace speccast
