#include "sim/drafts/acceptance.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "io/error.h"
#include "io/statistics.h"
#include "sim/drafts/acceptance_spreads.h"
#include "sim/drafts/pooled_cells.h"
#include "sim/drafts/workloads.h"

namespace speccast {
namespace {

/// The scatter that all runs show counts as this many runs against a cell's own.
constexpr double kScatterRuns = 3;

/// A tree's chances are kept for requests this far apart, out to this far from the median, in
/// standard deviations of ease.
constexpr double kEaseStep = 0.25, kMostEase = 4;

constexpr std::size_t kMostNamed = 3;

using Cells = std::vector<const AcceptanceCell*>;

bool is_chain(const DraftShape& shape) { return shape.topk == 1 && shape.tokens == 0; }

/// The variance of log tau that comes of the uncertainty in the terms.
double term_variance(const DraftBelief& belief,
                     const std::function<double(const DraftTerms&)>& tau_at) {
  const double tau = tau_at(belief.mean);
  DraftTerms slopes{};
  for (int i = 0; i < kDraftTerms; ++i) {
    constexpr double kStep = 1e-5;
    DraftTerms moved = belief.mean;
    moved[i] += kStep;
    slopes[i] = std::log(tau_at(moved) / tau) / kStep;
  }
  double variance = 0;
  for (int i = 0; i < kDraftTerms; ++i) {
    for (int j = 0; j < kDraftTerms; ++j) {
      variance += slopes[i] * belief.covariance[i][j] * slopes[j];
    }
  }
  return std::max(variance, 0.0);
}

/// What the key's runs scatter by, beyond what all runs do. A user's own runs come first.
double own_scatter(Cells cells, const AcceptanceKey& key) {
  std::erase_if(cells, [&](const AcceptanceCell* cell) { return cell->key != key; });
  if (std::ranges::any_of(cells, &AcceptanceCell::local)) {
    std::erase_if(cells, std::not_fn(&AcceptanceCell::local));
  }
  double scatter = 0, runs = 0;
  for (const AcceptanceCell* cell : cells) {
    scatter += cell->scatter;
    runs += cell->runs;
  }
  return std::max(0.0, scatter) / (runs + kScatterRuns);
}

struct Basis {
  std::string words;
  bool known = false;
};

Basis basis_of(const AcceptancePool& pool, const Cells& of_head, const AcceptanceKey& key) {
  const std::string_view family = name_of(key.family), kind = workload_kind(key.workload);
  const std::string head =
      key.head.empty() ? fmt::format("the {} drafter of {}", family, key.model) : key.head;
  std::vector<std::string_view> alike;
  for (const AcceptanceCell* cell : of_head) {
    const std::string& workload = cell->key.workload;
    if (workload == key.workload) {
      return {workload.empty() ? head : fmt::format("{} on {}", head, workload), true};
    }
    if (!kind.empty() && workload_kind(workload) == kind && alike.size() < kMostNamed &&
        std::ranges::count(alike, workload) == 0) {
      alike.push_back(workload);
    }
  }
  if (!alike.empty()) {
    return {fmt::format("{} on other {} workloads ({})", head, kind, fmt::join(alike, ", ")), true};
  }
  std::string words = "a broad prior";
  if (!of_head.empty()) {
    words = head + " on other workloads";
  } else if (pool.has_family(key.family)) {
    words = fmt::format("other {} {}", family, has_weights(key.family) ? "heads" : "drafters");
  } else if (has_weights(key.family) && !pool.cells().empty()) {
    words = fmt::format("other families, since no {} drafter was measured", family);
  }
  if (has_weights(key.family) && pool.has_workload(key.workload))
    words += ", and other heads on " + key.workload;
  return {words};
}

int most_tokens(const DraftShape& shape) {
  return shape.tokens > 0 ? std::min(shape.depth + 1, shape.tokens) : shape.depth + 1;
}

/// The chances of each request on the grid of ease. Their steps a token lie evenly about those of
/// `run`, with the relative deviation `spread` where the depth leaves room for it.
std::vector<std::vector<double>> about(const PooledAcceptance& run, double spread, int most) {
  constexpr double kFarthest = 2.5;
  spread = std::min({spread, (run.tau - 1) / kFarthest, (1 - run.tau / most) / kFarthest});
  std::vector<std::vector<double>> grid;
  for (int step = 0; spread > 0 && step * kEaseStep <= 2 * kMostEase; ++step) {
    const double ease = std::clamp(step * kEaseStep - kMostEase, -kFarthest, kFarthest);
    const double tau = run.tau / (1 - spread * ease), extreme = ease > 0 ? most : 1;
    std::vector<double>& chances = grid.emplace_back(run.through);
    for (int i = 0; i < std::ssize(chances); ++i) {
      chances[i] =
          std::lerp(chances[i], i + 1 < extreme ? 1.0 : 0.0, (tau - run.tau) / (extreme - run.tau));
    }
  }
  return grid;
}

void check_assumed_tau(double tau, const DraftShape& shape) {
  const int most = most_tokens(shape);
  if (tau >= 1 && tau <= most) return;
  fail("assume_tau is {}, but a step of depth {} yields 1 to {} tokens; change one of them", tau,
       shape.depth, most);
}

/// Each position's chance given the one before. Past those stated, the last goes on, with its log
/// odds moved as `terms` differ from `usual`.
std::vector<double> assumed_chances(const std::vector<double>& through, int depth,
                                    const DraftTerms& terms, const DraftTerms& usual) {
  std::vector<double> chances;
  double reached = 1;
  for (const double chance : through) {
    chances.push_back(reached > 0 ? std::min(1.0, chance / reached) : 0);
    reached = chance;
  }
  const auto stated = static_cast<double>(chances.size());
  // Two equal rates come of rounding, not of a head that never misses from there on.
  const double last = chances.back() < 1 ? chances.back() : std::pow(reached, 1 / stated);
  for (int position = static_cast<int>(stated) + 1; position <= depth; ++position) {
    const double drift =
        (terms[kTrend] - usual[kTrend]) * (2 / std::max(stated, 1.5) - 2.0 / position) +
        (terms[kFade] - usual[kFade]) * (position - stated);
    const double raised = last * std::exp(drift);
    chances.push_back(raised / (raised + (1 - last)));
  }
  chances.resize(depth);
  return chances;
}

}  // namespace

std::vector<double> Acceptance::through(double quantile) const {
  const double ease = normal_quantile(std::clamp(quantile, 1e-9, 1 - 1e-9));
  if (by_ease_.empty()) return odds_.through(ease);
  const double place = (std::clamp(ease, -kMostEase, kMostEase) + kMostEase) / kEaseStep;
  const std::size_t below = std::min(static_cast<std::size_t>(place), by_ease_.size() - 2);
  std::vector<double> chances = by_ease_[below];
  for (std::size_t i = 0; i < chances.size(); ++i) {
    chances[i] = std::lerp(chances[i], by_ease_[below + 1][i], place - static_cast<double>(below));
  }
  return chances;
}

Acceptance AcceptanceModel::resolve(const AcceptanceQuery& query) const {
  Acceptance acceptance;
  if (query.depth <= 0 || query.family == Family::none) {
    acceptance.basis_ = "no speculation";
    return acceptance;
  }
  AcceptanceKey key = query.key();
  key.workload = workload_name(key.workload);
  DraftShape shape = query.shape();
  if (shape.topk == 1 && shape.tokens > shape.depth) shape.tokens = 0;
  const DraftBelief belief = pool.draft_belief(key);
  const auto odds_at = [&](const DraftTerms& terms) {
    DraftOdds odds = DraftOdds::of(terms, shape);
    if (query.assume_accept.empty()) return odds;
    odds.drop_spread();
    odds.set_chances(assumed_chances(query.assume_accept, shape.depth, terms, belief.mean));
    return odds;
  };
  DraftOdds& odds = acceptance.odds_ = odds_at(belief.mean);
  acceptance.basis_ = "assumed";
  if (query.assume_tau) check_assumed_tau(*query.assume_tau, shape);
  if (query.assume_tau && query.measured) {
    odds.shift_to(*query.assume_tau);
    acceptance.pooled_ = odds.pooled();
  } else if (query.assume_tau) {
    double spread = 0;
    if (query.uneven) {
      // A tree's requests differ as its chain's do, which is far quicker to work out.
      DraftOdds chain = DraftOdds::of(belief.mean, {shape.depth});
      chain.shift_to(*query.assume_tau);
      spread = chain.pooled().request_spread;
    }
    odds.drop_spread();
    odds.shift_to(*query.assume_tau);
    acceptance.pooled_ = odds.pooled();
    acceptance.pooled_.tau = acceptance.pooled_.median_tau = *query.assume_tau;
    acceptance.by_ease_ = about(acceptance.pooled_, spread, most_tokens(shape));
    if (!acceptance.by_ease_.empty()) return acceptance;
  } else {
    acceptance.pooled_ = odds.pooled();
    double variance =
        term_variance(belief, [&](const DraftTerms& terms) { return odds_at(terms).pooled().tau; });
    const double drafted = 1 - 1 / acceptance.tau();
    if (!is_chain(shape)) variance += std::pow(drafted * pool.spreads()[Noise::tree], 2);
    if (query.assume_accept.empty()) {
      // Where a curve has flattened, the carry that a deeper draft loses can outweigh its gain.
      double shallower = 1;
      for (int depth = 1; depth < shape.depth && is_chain(shape); ++depth) {
        shallower = std::max(shallower, DraftOdds::of(belief.mean, {depth}).pooled().tau);
      }
      if (acceptance.tau() < shallower) {
        odds.shift_to(shallower);
        acceptance.pooled_ = odds.pooled();
      }
      const Cells of_head = pool.cells_of_head(key);
      variance += std::pow(drafted * pool.spreads()[Noise::run], 2) + own_scatter(of_head, key);
      Basis basis = basis_of(pool, of_head, key);
      acceptance.basis_ = std::move(basis.words);
      acceptance.known_ = basis.known;
    }
    acceptance.doubt_ = std::sqrt(variance);
  }
  for (int step = 0; shape.topk > 1 && step * kEaseStep <= 2 * kMostEase; ++step) {
    acceptance.by_ease_.push_back(odds.through(step * kEaseStep - kMostEase));
  }
  return acceptance;
}

void AcceptanceModel::forget_runs() {
  std::vector<AcceptanceCell> cells = pool.cells();
  if (std::erase_if(cells, std::not_fn(&AcceptanceCell::from_curve)) == 0) return;
  AcceptanceSpreads spreads = kWeakSpreads;
  spreads[Noise::curve] = pool.spreads()[Noise::curve];
  spreads = learn_spreads(cells, spreads);
  pool = AcceptancePool(std::move(cells), spreads);
}

}  // namespace speccast
