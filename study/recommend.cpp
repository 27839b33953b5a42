#include "study/recommend.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "io/error.h"
#include "io/text.h"
#include "study/compare.h"
#include "study/one_tau.h"
#include "study/search/frontier.h"
#include "study/search/screen.h"

namespace speccast {
namespace {

using Indices = std::vector<std::size_t>;
using Filter = Screen::Filter;

constexpr std::size_t kClosestRivals = 10, kMostContenders = 24;
/// A limit binds if it costs at least this share of the goal's figure.
constexpr double kBindingGain = 0.02;
/// Of simulation, in the units of Screen: for the pick, and for each thing that is shown beside it.
constexpr double kPickBudget = 6, kSideBudget = 0.6, kFrontierBudget = 1.5;

Fleets fleets_of(const Scenario& scenario, const RecommendOptions& question, const Profile& profile,
                 const PredictOptions& options) {
  Fleets fleets;
  for (Axes given : scenario.cases.empty() ? std::vector<Axes>(1) : scenario.cases) {
    given.insert(scenario.shared.begin(), scenario.shared.end());
    std::erase_if(given,
                  [](const auto& axis) { return axis.second == std::vector<std::string>(1); });
    fleets.add(given, question.max_gpus, question.pools, profile, options);
  }
  return fleets;
}

Goal goal_of(const RecommendOptions& question, const Case& inputs) {
  const bool bounded =
      !limits_of(inputs).empty() || inputs.has(col::rate) || inputs.has(col::replay);
  return question.goal.value_or(bounded ? Goal::cheapest : Goal::fastest);
}

void require_prices(const Fleets& fleets) {
  for (const ServerDesign& server : fleets.servers) {
    if (server.gpu_price > 0) continue;
    fail("{} has no price, which the cheapest goal needs; give a gpu_price above 0",
         server.inputs.text(col::gpu));
  }
}

/// Company never makes a stream faster, so the fastest is among the lightest loads.
Filter eligible_for(Goal goal, const Fleets& fleets) {
  const int most = goal == Goal::fastest ? std::ranges::min(fleets.all, {}, &Fleet::users).users
                                         : std::numeric_limits<int>::max();
  return [most](const Fleet& fleet) { return fleet.users <= most; };
}

/// The loads that the user listed.
std::vector<int> given_loads(const Scenario& scenario) {
  std::vector<int> loads;
  const auto given = scenario.shared.find(col::concurrency);
  if (given == scenario.shared.end()) return loads;
  for (const std::string& value : given->second) {
    if (const auto users = Case{{col::concurrency, value}}.integer(col::concurrency)) {
      loads.push_back(*users);
    }
  }
  return loads;
}

class Recommender {
 public:
  Recommender(const Fleets& fleets, Goal goal, const Profile& profile,
              const PredictOptions& options)
      : fleets_(fleets),
        goal_(goal),
        options_(options),
        search_(profile, options, goal),
        screen_(fleets, search_, goal),
        eligible_(eligible_for(goal, fleets)) {}

  Recommendation run(const std::vector<int>& loads) {
    explore();
    // What is simulated or refined to be shown beside the pick may turn out best.
    for (std::optional<std::size_t> last; last != pick_;) {
      last = pick_;
      choose_around_pick();
      pick_ = best();
    }
    Recommendation result{goal_};
    describe(result);
    result.schedule = depth_schedule(screen_.fleet(pick_), fleets_, loads, search_.profile());
    weigh_uncertainty(result);
    progress(kStages);
    return result;
  }

 private:
  static constexpr std::size_t kStages = 8;
  /// Whether it has separate pools, and whether it drafts; absent for either.
  struct Kind {
    std::optional<bool> split, drafts;
  };

  void progress(std::size_t done) const {
    if (options_.progress) options_.progress(done, kStages);
  }

  Filter of_kind(Kind kind) const {
    return [this, kind](const Fleet& fleet) {
      const bool drafts = fleets_.servers[fleet.server].family != Family::none;
      return eligible_(fleet) && kind.split.value_or(fleet.is_split()) == fleet.is_split() &&
             kind.drafts.value_or(drafts) == drafts;
    };
  }

  std::size_t best() {
    const auto found = screen_.best_of(eligible_);
    if (!found) throw InputError(search_[search_.size() - 1].error);
    return *found;
  }

  void explore() {
    std::size_t stage = 1;
    screen_.trace_frontier(kFrontierBudget);
    progress(++stage);
    for (const bool split : {false, true}) {
      for (const bool drafts : {false, true}) {
        screen_.explore(of_kind({split, drafts}), kSideBudget);
        progress(++stage);
      }
    }
    screen_.explore(eligible_, kPickBudget);
    progress(++stage);
    pick_ = best();
  }

  /// The next best, then the best of each other kind whose interval reaches the pick's.
  Indices rivals() const {
    const Metric metric = metric_of(goal_);
    const Estimate& picked = search_[pick_][metric];
    std::set<Case::Values> kinds{kind_of(search_.inputs(pick_))};
    Indices found;
    for (const std::size_t i : screen_.ranking(eligible_)) {
      if (i == pick_ || search_[i].server.overloaded) continue;
      const Estimate& other = search_[i][metric];
      const bool new_kind = kinds.insert(kind_of(search_.inputs(i))).second;
      const bool overlaps = other.lo <= picked.hi && picked.lo <= other.hi;
      if (search_.standing(i).breach > 0 && found.size() >= kClosestRivals) break;
      if (found.size() < kClosestRivals || (new_kind && overlaps)) found.push_back(i);
      if (found.size() + 1 == kMostContenders) break;
    }
    return found;
  }

  /// Of those that are clearly better but for the limits, the one that passes them by least. An
  /// overloaded one says little about the limits, so it comes last.
  std::optional<std::size_t> beyond_limits() {
    const Fleet& picked = screen_.fleet(pick_);
    const Filter resized = [&](const Fleet& fleet) {
      return eligible_(fleet) && fleet.server == picked.server && fleet.prefill == picked.prefill;
    };
    screen_.explore_beyond(pick_, resized, kBindingGain, kSideBudget);
    screen_.explore_beyond(pick_, eligible_, kBindingGain, kSideBudget);
    const double needed = search_.standing(pick_).merit + kBindingGain;
    Indices ranked = screen_.ranking(eligible_);
    std::stable_partition(ranked.begin(), ranked.end(),
                          [&](std::size_t i) { return !search_[i].server.overloaded; });
    for (const std::size_t i : ranked) {
      const auto is_beyond = [&] {
        const Standing other = search_.standing(i);
        return other.merit > needed && !other.is_sound() && search_[i].error.empty();
      };
      if (is_beyond()) screen_.refine({i}, kSideBudget);
      if (is_beyond()) return i;
    }
    return std::nullopt;
  }

  void choose_around_pick() {
    beyond_ = cautious_ = std::nullopt;
    const auto is_sure = [&](std::size_t i) {
      return standing_of(search_[i], goal_, {}, Caution::whole_interval).is_sound();
    };
    if (search_.standing(pick_).breach == 0) {
      beyond_ = beyond_limits();
      if (!is_sure(pick_) && search_.standing(pick_).is_sound()) {
        // More of the pick's own servers is the safest bet, and then bounds the wider search.
        const int server = screen_.fleet(pick_).server;
        const Filter alike = [&](const Fleet& fleet) {
          return fleet.server == server && eligible_(fleet);
        };
        for (const Filter& among : {alike, eligible_})
          screen_.explore(among, kSideBudget, Caution::whole_interval);
        const auto safest = screen_.best_of(eligible_, Caution::whole_interval);
        if (safest && is_sure(*safest)) cautious_ = safest;
      }
    }
    rivals_ = rivals();
    screen_.refine(rivals_, kFrontierBudget);
    screen_.refine(frontier(), kSideBudget);
    for (const auto& other : {beyond_, cautious_}) {
      if (other) rivals_.push_back(*other);
    }
  }

  Indices frontier() const {
    std::map<std::string, std::vector<FrontierPoint>> by_gpu;
    for (const std::size_t i : search_.ranking()) {
      if (search_[i].server.overloaded) continue;
      by_gpu[search_.inputs(i).text(col::gpu)].push_back(
          {i, std::log(tok_s_with_wait(search_[i])),
           std::log(search_[i][Metric::tok_s_gpu].value)});
    }
    Indices all;
    for (auto& [gpu, points] : by_gpu) {
      for (const std::size_t i : frontier_of(std::move(points), pick_)) all.push_back(i);
    }
    return all;
  }

  Candidate candidate(std::size_t i) const { return {search_.inputs(i), search_[i]}; }

  std::optional<Duel> duel(Kind first, Kind second) const {
    const Indices firsts = screen_.ranking(of_kind(first)),
                  seconds = screen_.ranking(of_kind(second));
    if (firsts.empty() || seconds.empty()) return std::nullopt;
    const auto leader = [&](const Indices& ranked) {
      return std::ranges::count(ranked, pick_) > 0 ? pick_ : ranked.front();
    };
    const std::size_t one = leader(firsts), other = leader(seconds);
    return Duel{
        candidate(one), candidate(other),
        change_between(search_[one], search_[other], metric_of(goal_), search_.profile(),
                       options_.seed),
        other == pick_ || (one != pick_ && search_.standing(other).beats(search_.standing(one)))};
  }

  void describe(Recommendation& result) {
    result.meets_limits = search_.standing(pick_).breach == 0;
    if (beyond_) result.beyond = candidate(*beyond_);
    if (cautious_) result.cautious = candidate(*cautious_);
    const Prediction& bound = search_[beyond_.value_or(pick_)];
    result.binding = broken_limits(bound);
    if (may_overload(bound)) result.binding.emplace_back(col::rate);
    if (bound.server.assumed_hit_too_high) result.binding.emplace_back(col::prefix_hit);
    if (waits_long(bound) && !mostly_queues(bound)) result.binding.emplace_back(kQueueLimit);

    result.contenders = {candidate(pick_)};
    for (const std::size_t i : search_.ranking()) {
      if (!search_[i].server.overloaded && std::ranges::count(rivals_, i) > 0) {
        result.contenders.push_back(candidate(i));
      }
    }
    for (const std::size_t i : frontier()) result.frontier.push_back(candidate(i));
    result.speculation = duel({.drafts = false}, {.drafts = true});
    result.splitting = duel({.split = false}, {.split = true});
    if (result.speculation) result.plain_splitting = duel({false, false}, {true, false});

    for (const Fleet& fleet : fleets_.all) {
      const Steady& steady = fleet.steady;
      const double output = fleets_.servers[fleet.server].traffic.output;
      result.screened.push_back({1 / steady.tpot_s, steady.rate * output / fleet.gpus,
                                 output / (steady.ttft_s + (output - 1) * steady.tpot_s)});
      result.most_gpus = std::max(result.most_gpus, fleet.gpus);
    }
    result.simulated = search_.size();
    result.refined = search_.refined_count();
    result.warnings = search_[pick_].warnings;
    constexpr double kWorthSaying = 0.05;
    if (const double missed = screen_.missed_gain(pick_, eligible_);
        missed > kWorthSaying && result.meets_limits) {
      result.warnings.push_back(fmt::format(
          "there were too many candidates to simulate all that are close, and one may be {:.0f}% "
          "better; fix some inputs to narrow the search",
          100 * missed));
    }
  }

  void weigh_uncertainty(Recommendation& result) const {
    std::vector<Prediction> predictions;
    predictions.reserve(result.contenders.size());
    for (const Candidate& each : result.contenders) predictions.push_back(each.prediction);
    constexpr double kSurelyOverloaded = 0.9;
    result.doubt = chance_of_overload(predictions.front()) > kSurelyOverloaded
                       ? RemainingDoubt{std::vector<double>(predictions.size()), 0, 0}
                       : remaining_doubt(predictions, goal_, search_.profile(), options_.seed);
  }

  const Fleets& fleets_;
  Goal goal_;
  const PredictOptions& options_;
  Search search_;
  Screen screen_;
  Filter eligible_;
  std::size_t pick_ = 0;
  Indices rivals_;
  std::optional<std::size_t> beyond_, cautious_;
};

}  // namespace

Pooling find_pooling(std::string_view name) {
  const std::vector<std::string> names{"any", "one", "split"};
  const auto found = std::ranges::find(names, lower_case(name));
  if (found == names.end()) throw InputError(unknown_name("pools", name, names));
  return static_cast<Pooling>(found - names.begin());
}

Recommendation recommend(const Scenario& scenario, const Profile& profile,
                         const RecommendOptions& question, const PredictOptions& options) {
  const Fleets fleets = fleets_of(scenario, question, profile, options);
  const Goal goal = goal_of(question, fleets.servers.front().inputs);
  if (goal == Goal::cheapest) require_prices(fleets);
  Recommendation found = Recommender(fleets, goal, profile, options).run(given_loads(scenario));
  if (found.pick().inputs.has(col::assume_tau) && assumes_one_tau(scenario.shared))
    found.warnings.emplace_back(kOneTauWarning);
  return found;
}

}  // namespace speccast
