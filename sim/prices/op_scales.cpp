#include "sim/prices/op_scales.h"

#include <cmath>

namespace speccast {
namespace {

constexpr double kHalfTileRows = 32;
/// Past about this many queries a sequence, attention runs them as parallel tiles.
constexpr double kQueryTile = 16;

CurveScales times(const CurveScales& scales, double floor, double rest) {
  return {scales.floor * floor, scales.memory * rest, scales.compute * rest};
}

struct ScalesOf {
  const Terms& terms;
  Role role;
  PassShares shares;

  CurveScales both(Term floor, Term rest) const { return {terms[floor], terms[rest], terms[rest]}; }
  CurveScales as_mixer(const CurveScales& scales) const {
    return times(scales, terms[Term::mixer_kernels], terms[Term::mixer_kernels]);
  }

  CurveScales operator()(const Elementwise&) const {
    return both(Term::small_ops, Term::small_ops);
  }
  CurveScales operator()(const Sample&) const { return both(Term::small_ops, Term::small_ops); }
  CurveScales operator()(const Roofline& op) const {
    return as_mixer(
        both(Term::floor, op.prompt ? Term::prefill_attention : Term::decode_attention));
  }
  CurveScales operator()(const Collective&) const {
    const CurveScales link = both(Term::link_latency, Term::link_bandwidth);
    if (!is_exchange(role)) return link;
    return times(link, terms[Term::exchange_latency], terms[Term::exchange_bandwidth]);
  }
  CurveScales operator()(const Gemm&) const {
    return {terms[Term::floor], terms[Term::dense_memory], terms[Term::dense_compute]};
  }
  CurveScales operator()(const Experts& op) const {
    // With few rows an expert, the arithmetic is unpacking weights and padding, and goes with them.
    const double full = op.rows / (op.rows + kHalfTileRows * op.touched);
    const double memory =
        terms[Term::expert_memory] * std::lerp(1.0, terms[Term::verify_experts], shares.drafted);
    const double compute =
        terms[Term::expert_compute] * std::lerp(1.0, terms[Term::prompt_experts], shares.prompts);
    return {terms[Term::floor] * terms[Term::expert_floor], memory,
            std::lerp(memory, compute, full)};
  }
  CurveScales operator()(const Attention& op) const {
    CurveScales scales =
        both(Term::floor, op.prompt() ? Term::prefill_attention : Term::decode_attention);
    if (op.pattern != Attention::Pattern::dense) return as_mixer(scales);
    if (op.prompt()) return scales;
    // At best the cache is read once however wide the verify, but each query lengthens the kernel's
    // chain, and some kernels read it again for each tile of queries.
    const double drafted = op.queries - 1, tiled = drafted / (1 + drafted / kQueryTile);
    scales.floor *= 1 + terms[Term::verify_attention] * tiled;
    scales.memory *= 1 + terms[Term::verify_cache] * tiled;
    return scales;
  }
};

}  // namespace

CurveScales scales_of(const Op& op, Role role, const Terms& terms, const PassShares& shares) {
  const CurveScales scales = std::visit(ScalesOf{terms, role, shares}, op);
  // Engines run the shared experts on a second stream, beside the routed ones.
  const bool shared =
      role == Role::shared_gate_up || role == Role::shared_activation || role == Role::shared_down;
  if (!shared) return scales;
  const double exposed = terms[Term::shared_experts];
  return {scales.floor * exposed, scales.memory * exposed, scales.compute};
}

}  // namespace speccast
