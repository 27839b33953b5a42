#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "calibrate/serving/offset_solver.h"
#include "sim/prices/serving_model.h"

namespace speccast {

/// Runs that share every offset: one campaign's, of one system.
struct Batch {
  System system;
  std::string campaign;
  int runs = 0;
  std::set<std::string> versions, sizes;
};

/// A run with no version or date is predicted as the newest release, but is no evidence of how that
/// release differs from older ones. A founding fit counts it as of this day, if any run is dated.
std::optional<int> middle_day(std::span<const Batch> batches);

/// The unknowns that some batches of runs bring to a base. Each is a Cause, in its deviations.
/// What the base's own runs have settled is copied for each setup, so new runs move their own
/// alone.
class Unknowns {
 public:
  struct Unknown {
    std::string name;
    int direction = 0;
    Scope scope{};
    bool shared = false;  ///< One of a scope's offsets, which a profile keeps under `name`.
    bool copy = false;    ///< Of a cause whose spread is settled, and is not learnt from it.
    bool amd = false, pooled = false;  ///< Of the systems that have it; see Variation::factor.
  };

  Unknowns(const ServingModel& base, std::span<const Batch> batches);

  const std::vector<Unknown>& all() const { return unknowns_; }
  const std::vector<OffsetSolver::Links>& links() const { return links_; }
  /// The day at which a batch takes its offsets for time.
  int day_of(std::size_t batch) const { return days_[batch]; }

  /// What the unknowns add to a batch's terms, less those that `left_out` marks.
  Terms moves(std::size_t batch, std::span<const double> values,
              const std::vector<bool>& left_out = {}) const;
  /// The logarithms of a batch's terms with every unknown at zero.
  const Terms& start(std::size_t batch) const { return starts_[batch]; }

 private:
  std::vector<Unknown> unknowns_;
  std::vector<OffsetSolver::Links> links_;
  std::vector<Terms> starts_;
  std::vector<int> days_;
};

}  // namespace speccast
