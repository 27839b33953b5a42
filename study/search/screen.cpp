#include "study/search/screen.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "io/statistics.h"
#include "study/search/frontier.h"

namespace speccast {
namespace {

/// Fixed, so that which fleets are simulated does not depend on the threads.
constexpr std::size_t kRound = 4;
/// Those most likely to win go first, but one unlike all before it gets some credit for that.
constexpr double kCuriosity = 0.3;
/// The weight of the uncorrected estimate: that of a simulated fleet of another kind.
constexpr double kPriorWeight = 0.05;
/// Keeps the logarithm of no queue finite.
constexpr double kLeastQueued = 0.05;
/// The spread of a step's time, before any simulation has shown it.
constexpr double kUsualSpread = 0.25;
/// One chance in ten, on one side, lies at this share of the way to a 90% interval's end.
constexpr double kOneInTen = 1.2816 / kZ90;
/// A fleet whose uncorrected estimate is this far behind cannot catch up.
constexpr double kHopeless = 0.7;
/// A prediction reports its capacity once arrivals come this near it, on a log scale.
constexpr double kLeastHeadroom = 0.15;
constexpr double kUnlimited = std::numeric_limits<double>::infinity();

double queued_figure(double share) {
  return std::log(share / std::max(1 - share, 1e-3) + kLeastQueued);
}

double squared(double value) { return value * value; }

/// How far two counts are apart, as a share of their mean.
double apart(double one, double other) { return 2 * (one - other) / (one + other + 1e-9); }

}  // namespace

Screen::Screen(const Fleets& fleets, Search& search, Goal goal)
    : fleets_(fleets), search_(search), goal_(goal), beliefs_(fleets.all.size()) {
  for (const ServerDesign& server : fleets.servers) {
    const auto limit = [&](std::string_view column) {
      return std::log(server.inputs.real(column).value_or(kUnlimited) / 1e3);
    };
    demands_.push_back({limit(col::max_tpot_ms), limit(col::max_ttft_ms),
                        std::log(server.gpu_price / 3600 * 1e6),
                        is_fixed_by_load(goal, server.inputs)});
  }
  for (std::size_t f = 0; f < beliefs_.size(); ++f) {
    const Fleet& fleet = fleets.all[f];
    const Steady& steady = fleet.steady;
    const double output = fleets.servers[fleet.server].traffic.output;
    const double life_s = std::max(steady.ttft_s, steady.queue_s) + output * steady.tpot_s;
    const std::array<double, kFigures> estimate{
        std::log(steady.tpot_s),
        std::log(steady.tpot_s),
        std::log(steady.limit_ttft_s),
        std::log(steady.ttft_s),
        std::log(steady.rate * output / fleet.gpus),
        queued_figure(steady.queue_s / life_s),
        std::log(std::max(steady.load, 1e-9)),
        kUsualSpread,
        std::log(std::max(steady.load, 1e-9)) + kOneInTen * kUsualSpread};
    std::ranges::transform(estimate, beliefs_[f].estimate.begin(),
                           [](double figure) { return static_cast<float>(figure); });
  }
}

double Screen::work(const Fleet& fleet) const {
  const ServerDesign& server = fleets_.servers[fleet.server];
  const Steady& steady = fleet.steady;
  const double in_flight = steady.rate * (steady.ttft_s + server.traffic.output * steady.tpot_s);
  const double requests =
      std::max(fleet.users > 0 ? 0.0 : 1000, 10 * std::max<double>(fleet.users, in_flight));
  return 0.02 + requests * (6e-6 + 1e-9 * server.traffic.output);
}

double Screen::distance(const Fleet& one, const Fleet& other) const {
  const ServerDesign &a = fleets_.servers[one.server], &b = fleets_.servers[other.server];
  const auto if_unlike = [](auto first, auto second, double cost) {
    return first == second ? 0 : cost;
  };
  const auto waiting = [](const Steady& steady) {
    return steady.queue_s / (steady.ttft_s + steady.queue_s);
  };
  return if_unlike(one.is_split(), other.is_split(), 2) + if_unlike(a.engine, b.engine, 0.5) +
         if_unlike(a.stem, b.stem, 0.1) + if_unlike(a.layout.dp > 1, b.layout.dp > 1, 0.5) +
         if_unlike(a.layout.pp, b.layout.pp, 1) + if_unlike(a.family, b.family, 0.05) +
         if_unlike(one.server, other.server, 0.01) + if_unlike(one.prefill, other.prefill, 0.05) +
         0.2 * squared(apart(a.gpus(), b.gpus())) + 0.05 * squared(apart(a.width, b.width)) +
         0.3 * squared(apart(one.steady.batch, other.steady.batch)) +
         0.3 * squared(apart(one.steady.ttft_s, other.steady.ttft_s)) +
         squared(waiting(one.steady) - waiting(other.steady));
}

Screen::Figures Screen::believed(std::size_t fleet, double optimism) {
  // How far each estimate may be off, with no fleet like it simulated. More is better for output.
  constexpr Figures kErrors{0.2F, 0.25F, 0.8F, 0.7F, -0.15F, 1, 0.15F, 0.05F, 0.2F};
  Belief& belief = beliefs_[fleet];
  for (; belief.lessons < lessons_.size(); ++belief.lessons) {
    const Lesson& lesson = lessons_[belief.lessons];
    const double far = distance(fleets_.all[fleet], fleets_.all[lesson.fleet]);
    const auto weight = static_cast<float>(1 / squared(far + 0.01));
    belief.weight += weight;
    belief.risk_weight += lesson.tells_risk ? weight : 0;
    belief.nearest = std::min(belief.nearest, static_cast<float>(far));
    for (int f = 0; f < kFigures; ++f) belief.weighted_errors[f] += weight * lesson.errors[f];
  }
  const double unknown = optimism * std::min(1.0, 0.15 + std::sqrt(belief.nearest));
  Figures figures;
  for (int f = 0; f < kFigures; ++f) {
    const double correction = belief.weighted_errors[f] /
                              ((f == kRisk ? belief.risk_weight : belief.weight) + kPriorWeight);
    const double error = kErrors[f] + std::copysign(correction / 2, kErrors[f]);
    figures[f] = static_cast<float>(belief.estimate[f] + correction - unknown * error);
  }
  return figures;
}

Standing Screen::standing(std::size_t fleet, const Figures& figures, Caution caution) const {
  static const double mostly = queued_figure(kMostlyQueued),
                      long_queued = queued_figure(kLongQueued),
                      long_wait = std::log(kLongWaitMs / 1e3);
  const Demands& demands = demands_[fleets_.all[fleet].server];
  Standing standing{0, goal_ == Goal::fastest ? -figures[kTpot] : figures[kOutput] - demands.price};
  if (demands.fixed_output) {
    standing.merit = beliefs_[fleet].estimate[kOutput] - demands.price -
                     kTieBreak * (figures[kTpot] + (fleets_.all[fleet].is_split() ? 1.0 : 0.0));
  }
  if (caution == Caution::none) return standing;
  const double margin = caution == Caution::whole_interval ? figures[kSpread] : 0;
  // A first token is on time at the slow end only if the fleet still keeps up there.
  const bool queues = demands.ttft != kUnlimited && fleets_.all[fleet].users == 0;
  standing.breach = std::max({0.0, figures[kLimitTpot] + margin - demands.tpot,
                              figures[kLimitTtft] + margin - demands.ttft,
                              figures[kLoad] + (queues ? margin : 0)});
  standing.lacks_hits = fleets_.all[fleet].steady.lacks_hits;
  standing.may_overload = figures[kRisk] > 0;
  if (demands.ttft == kUnlimited && figures[kLoad] < 0) {
    standing.breach = std::max(standing.breach, figures[kQueued] - mostly);
    standing.waits_long = figures[kQueued] > long_queued && figures[kTtft] > long_wait;
  }
  return standing;
}

void Screen::learn(std::size_t i) {
  const Prediction& prediction = search_[i];
  if (!prediction.error.empty()) return;
  const ServerReport& server = prediction.server;
  const Figures& estimate = beliefs_[tried_[i]].estimate;
  const auto seconds = [](double ms) { return std::log(ms / 1e3); };
  const Estimate& tpot = prediction[Metric::tpot_ms];
  const double rate = prediction.inputs.real(col::rate).value_or(0);
  double load = server.capacity_rate > 0 && rate > 0 ? std::log(rate / server.capacity_rate)
                                                     : estimate[kLoad];
  // With no capacity reported it is not near one, whatever the estimate said.
  if (server.capacity_rate == 0) load = std::min(load, -kLeastHeadroom);
  // The spare capacity that its chance of overload stands for, against the least that is safe.
  const double chance = chance_of_overload(prediction);
  double risk = kUsualSpread * (kOneInTen + normal_quantile(std::clamp(chance, 0.01, 0.99)) / kZ90);
  if (chance < 0.01) risk = std::min<double>(risk, estimate[kRisk]);
  const std::array<double, kFigures> simulated{
      seconds(tpot.value),
      seconds(limited_ms(prediction, {col::max_tpot_ms, Metric::tpot_ms}).value),
      seconds(limited_ms(prediction, {col::max_ttft_ms, Metric::ttft_ms}).value),
      seconds(prediction[Metric::ttft_ms].value),
      std::log(prediction[Metric::tok_s_gpu].value),
      queued_figure(server.queued_share),
      load,
      std::log(tpot.hi / tpot.value),
      risk};
  Lesson lesson{tried_[i],
                {},
                has_arrivals(prediction.inputs) && !server.overloaded &&
                    (search_.refined(i) || server.capacity_rate > 0)};
  for (int f = 0; f < kFigures; ++f) {
    // The times of an overloaded server only tell how long the run was.
    const bool tells = std::isfinite(simulated[f]) &&
                       (f == kRisk ? lesson.tells_risk : !server.overloaded || f == kLoad);
    lesson.errors[f] = tells ? static_cast<float>(simulated[f] - estimate[f]) : 0;
  }
  lessons_.push_back(lesson);
}

void Screen::simulate(const Indices& fleets) {
  std::vector<Case> cases;
  for (const std::size_t f : fleets) {
    cases.push_back(fleets_.inputs(fleets_.all[f]));
    beliefs_[f].tried = true;
    tried_.push_back(f);
  }
  search_.add(std::move(cases));
  for (std::size_t i = tried_.size() - fleets.size(); i < tried_.size(); ++i) learn(i);
}

Screen::Indices Screen::untried(const Filter& among) const {
  Indices found;
  for (std::size_t f = 0; f < beliefs_.size(); ++f) {
    if (!beliefs_[f].tried && among(fleets_.all[f])) found.push_back(f);
  }
  return found;
}

double Screen::try_some(std::vector<std::pair<Standing, std::size_t>> hopeful, double budget) {
  const auto ahead = [](const auto& one, const auto& other) {
    return one.first.beats(other.first) ||
           (!other.first.beats(one.first) && one.second < other.second);
  };
  const auto last = hopeful.begin() + std::min<std::ptrdiff_t>(std::ssize(hopeful), 16 * kRound);
  std::partial_sort(hopeful.begin(), last, hopeful.end(), ahead);
  Indices round;
  std::set<int> servers;
  double spent = 0;
  for (auto next = hopeful.begin(); next != last && round.size() < kRound; ++next) {
    const Fleet& fleet = fleets_.all[next->second];
    if (!round.empty() && spent + work(fleet) > budget / 8) break;
    if (!servers.insert(fleet.server).second) continue;
    round.push_back(next->second);
    spent += work(fleet);
  }
  simulate(round);
  return spent;
}

Screen::Indices Screen::ranking(const Filter& among) const {
  Indices ranked = search_.ranking();
  std::erase_if(ranked, [&](std::size_t i) { return !among(fleet(i)); });
  return ranked;
}

std::optional<std::size_t> Screen::best_of(const Filter& among, Caution caution) {
  return search_.best_of(ranking(among), caution);
}

void Screen::explore(const Filter& among, double budget, Caution caution) {
  // Saying that nothing meets the limits takes more proof than a pick does.
  constexpr double kOvertime = 3;
  Indices open = untried(among);
  const bool arrivals = !open.empty() && fleets_.all[open.front()].users == 0;
  for (double spent = 0;;) {
    if (arrivals) {
      // Only a full prediction says whether a fleet keeps up safely.
      best_of(among, caution);
      spent += learn_refined();
    }
    std::optional<Standing> best;
    for (std::size_t i = 0; i < search_.size(); ++i) {
      if (!among(fleet(i)) || !search_[i].error.empty()) continue;
      const Standing own = standing_of(search_[i], goal_, {}, caution);
      if (!best || own.beats(*best)) best = own;
    }
    const bool found = best && best->is_sound();
    if (best && spent >= (found ? budget : kOvertime * budget)) return;
    std::erase_if(open, [&](std::size_t f) {
      const Standing first = standing(f, beliefs_[f].estimate, caution);
      return beliefs_[f].tried ||
             (found && (first.merit + kHopeless < best->merit || first.breach > 3 * kHopeless));
    });
    std::vector<std::pair<Standing, std::size_t>> hopeful;
    for (const std::size_t f : open) {
      if (best && !standing(f, believed(f, 1), caution).beats(*best)) continue;
      // With none found yet, or where each try needs a full prediction, a safe bet is worth most.
      const Standing likely =
          standing(f, believed(f, found && !arrivals ? kCuriosity : -kCuriosity), caution);
      const bool leads = !best || likely.beats(*best);
      hopeful.emplace_back(
          leads ? likely
                : Standing{1e3 + likely.breach + std::max(0.0, best->merit - likely.merit),
                           likely.merit},
          f);
    }
    if (hopeful.empty()) return;
    spent += try_some(std::move(hopeful), budget);
  }
}

double Screen::learn_refined() {
  double spent = 0;
  learnt_in_full_.resize(search_.size());
  for (std::size_t i = 0; i < search_.size(); ++i) {
    if (!search_.refined(i) || learnt_in_full_[i]) continue;
    learnt_in_full_[i] = true;
    learn(i);
    spent += 4 * work(fleet(i));
  }
  return spent;
}

void Screen::explore_beyond(std::size_t pick, const Filter& among, double least_gain,
                            double budget) {
  const double needed = search_.standing(pick).merit + least_gain;
  std::vector<std::pair<Standing, std::size_t>> hopeful;
  for (const std::size_t f : untried(among)) {
    if (standing(f, beliefs_[f].estimate, Caution::none).merit + kHopeless < needed) continue;
    const Standing likely = standing(f, believed(f, 0), Caution::predicted);
    if (likely.merit > needed) hopeful.emplace_back(likely, f);
  }
  if (!hopeful.empty()) try_some(std::move(hopeful), 8 * budget);
}

double Screen::missed_gain(std::size_t pick, const Filter& among) {
  learn_refined();
  const Standing picked = search_.standing(pick);
  double gain = 0;
  for (const std::size_t f : untried(among)) {
    if (standing(f, beliefs_[f].estimate, Caution::none).merit + kHopeless < picked.merit) continue;
    const Standing likely = standing(f, believed(f, -kCuriosity), Caution::predicted);
    if (likely.is_sound()) gain = std::max(gain, likely.merit - picked.merit);
  }
  return std::expm1(gain);
}

void Screen::trace_frontier(double budget) {
  std::map<std::string, std::vector<FrontierPoint>> by_gpu;
  std::vector<std::vector<FrontierPoint>*> of_server;
  of_server.reserve(fleets_.servers.size());
  for (const ServerDesign& server : fleets_.servers)
    of_server.push_back(&by_gpu[server.inputs.text(col::gpu)]);
  for (std::size_t f = 0; f < beliefs_.size(); ++f) {
    const Fleet& fleet = fleets_.all[f];
    const Figures& estimate = beliefs_[f].estimate;
    if (estimate[kLoad] > -kUsualSpread / 2 || estimate[kQueued] > queued_figure(kLongQueued))
      continue;
    if (fleet.steady.lacks_hits) continue;
    const double output = fleets_.servers[fleet.server].traffic.output;
    const double life_s = fleet.steady.ttft_s + (output - 1) * fleet.steady.tpot_s;
    of_server[fleet.server]->push_back({f, std::log(output / life_s), estimate[kOutput]});
  }
  Indices front;
  for (auto& [gpu, points] : by_gpu) {
    for (const std::size_t f : frontier_of(std::move(points))) {
      if (!beliefs_[f].tried) front.push_back(f);
    }
  }
  std::ranges::stable_sort(front, {}, [&](std::size_t f) { return work(fleets_.all[f]); });
  std::size_t affordable = 0;
  for (; affordable < front.size() && budget > 0; ++affordable) {
    budget -= work(fleets_.all[front[affordable]]);
  }
  front.resize(affordable);
  simulate(front);
}

void Screen::refine(const Indices& chosen, double budget) {
  Indices affordable;
  for (const std::size_t i : chosen) {
    const double cost = (fleet(i).users > 0 ? 2 : 5) * work(fleet(i));
    if (search_.refined(i) || cost > budget) continue;
    budget -= cost;
    affordable.push_back(i);
  }
  search_.refine(std::move(affordable));
}

}  // namespace speccast
