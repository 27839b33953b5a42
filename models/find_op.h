#pragma once

#include "models/plan.h"

namespace speccast {

/// The first op of that type, or null.
template <typename Kind>
const Kind* find_op(const Pass& pass) {
  for (const Block& block : pass.blocks) {
    for (const PlannedOp& planned : block.ops) {
      if (const Kind* op = std::get_if<Kind>(&planned.op)) return op;
    }
  }
  return nullptr;
}

}  // namespace speccast
