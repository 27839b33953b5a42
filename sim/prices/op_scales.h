#pragma once

#include "models/plan.h"
#include "sim/prices/curve.h"
#include "sim/prices/terms.h"

namespace speccast {

/// Whether a collective sends tokens to their experts, or back.
constexpr bool is_exchange(Role role) { return role == Role::dispatch || role == Role::combine; }

/// What a pass does beside decoding one token a sequence.
struct PassShares {
  double prompts = 0;  ///< Of its tokens.
  double drafted = 0;  ///< Of the experts that it touches, those that only drafted tokens wake.
};

/// What a server's terms make of an op's kernel curve, in that role.
CurveScales scales_of(const Op& op, Role role, const Terms& terms, const PassShares& shares = {});

}  // namespace speccast
