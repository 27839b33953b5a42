#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>

#include "calibrate/calibrate.h"

namespace speccast {

struct ServingFit {
  ServingModel model;
  /// Copies of the speculative runs that gave a speed but no tau, with the tau that it implies.
  std::vector<Run> implied;
  std::set<std::string> fitted;   ///< The fingerprints of the runs that were not passed over.
  std::optional<int> middle_day;  ///< Of the dated runs.
};

/// Updates `base.serving` with the timed ones among `runs`, under base's other parts.
ServingFit fit_serving(std::span<const Run> runs, const Profile& base,
                       const PredictOptions& options, FitReport& report);

}  // namespace speccast
