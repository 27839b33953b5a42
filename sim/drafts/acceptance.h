#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/json.h"
#include "models/drafter.h"
#include "sim/drafts/acceptance_pool.h"

namespace speccast {

/// Runs of one workload repeat its prompts, so from run to run a request errs by only this share of
/// the spread between requests, as in the repeats of the Kimi-K2.6 record.
inline constexpr double kUnrepeated = 0.6;

struct AcceptanceQuery {
  Family family = Family::none;
  std::string head, workload;  ///< Either may be empty or never seen.
  int depth = 0;
  std::optional<double> assume_tau;
  std::string model;                   ///< The target, which tells one unnamed head from another.
  int tree_topk = 1, tree_tokens = 0;  ///< As in Drafter.
  std::vector<double> assume_accept;   ///< A chain's chance through position 1, 2, ...
  /// Requests differ about `assume_tau`, which is then both the run's tau and the median request's.
  bool uneven = false;
  /// `assume_tau` was measured over a whole run, whose requests differ as they would without it. So
  /// the median request does better, by as much as in a prediction.
  bool measured = false;

  DraftShape shape() const { return {depth, tree_topk, tree_tokens}; }
  AcceptanceKey key() const { return {family, head, head.empty() ? model : "", workload}; }
};

/// How one head's drafts fare on one workload, at one depth.
class Acceptance {
 public:
  /// For the request at `quantile` (0 to 1, hardest first): the chance that its draft is accepted
  /// through position 1, 2, ... depth. A shallower draft takes the leading ones.
  std::vector<double> through(double quantile) const;

  /// Tokens a step over a long run of equal-length requests, in which hard ones take more steps.
  double tau() const { return pooled_.tau; }
  /// Tokens a step of the median request.
  double median_tau() const { return pooled_.median_tau; }
  /// The share of such a run's steps that are accepted through each position.
  const std::vector<double>& by_position() const { return pooled_.through; }
  /// The standard deviation of log tau that more requests would not remove.
  double doubt() const { return doubt_; }
  /// The standard deviation of log tau between requests.
  double request_spread() const { return pooled_.request_spread; }
  /// What it rests on, in words for the user: "kimi-eagle3.1 on code-think", "eagle3 heads".
  std::string basis() const { return basis_; }
  /// False if tau was neither assumed nor measured for this head on this kind of workload.
  bool known() const { return known_; }

 private:
  friend class AcceptanceModel;
  DraftOdds odds_;
  PooledAcceptance pooled_;
  double doubt_ = 0;
  std::string basis_;
  bool known_ = true;
  /// Chances on a grid of requests: a tree's, as they are costly, or those about an assumed tau.
  std::vector<std::vector<double>> by_ease_;
};

/// What a profile knows of acceptance. With no data it holds broad priors.
class AcceptanceModel {
 public:
  AcceptancePool pool;

  /// Throws InputError on an `assume_tau` that the depth cannot give.
  Acceptance resolve(const AcceptanceQuery& query) const;

  /// Drops all that was learnt from serving runs, and keeps what came from acceptance curves.
  void forget_runs();

  /// Only what differs from `base`.
  Json changes_from(const AcceptanceModel& base) const;
  /// This model with what `changes_from` wrote. Throws InputError if that is damaged.
  AcceptanceModel with_changes(const Json& changes) const;

  Json to_json() const;
  static AcceptanceModel from_json(const Json& json);
};

}  // namespace speccast
