#include "sim/prices/serving_model.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "models/deployment.h"
#include "models/engines/version.h"
#include "sim/prices/offsets/dense_offsets.h"

namespace speccast {
namespace {

/// The shapes of trends in time are assumed, so what they add to a build is this uncertain.
constexpr double kDriftError = 0.5;

/// How much of the builds on either side of a day carries over to it, and the share of a build's
/// variance that is new.
struct Between {
  std::vector<std::pair<const FittedBuild*, double>> weights;
  const FittedBuild* nearest = nullptr;
  double fresh = 0;
};

/// The best linear guess from the two builds beside a day.
Between between(const std::vector<FittedBuild>& builds, const System& system) {
  const int day = system.day;
  const auto after = std::find_if(builds.begin(), builds.end(),
                                  [&](const FittedBuild& build) { return build.day > day; });
  const FittedBuild* right = after == builds.end() ? nullptr : &*after;
  const FittedBuild* left = after == builds.begin() ? nullptr : &*(after - 1);
  const double a = left ? build_likeness(system, left->day, day) : 0;
  const double b = right ? build_likeness(system, day, right->day) : 0;
  const double c = left && right ? build_likeness(system, left->day, right->day) : 0;
  const double to_left = (a - b * c) / (1 - c * c), to_right = (b - a * c) / (1 - c * c);
  Between found{{}, left && a >= b ? left : right, std::max(1 - a * to_left - b * to_right, 0.0)};
  if (left) found.weights.emplace_back(left, to_left);
  if (right) found.weights.emplace_back(right, to_right);
  return found;
}

double weight_in(const std::vector<Membership>& scopes, const std::string& name) {
  const auto found = std::find_if(scopes.begin(), scopes.end(),
                                  [&](const Membership& each) { return each.name == name; });
  return found == scopes.end() ? 0 : found->weight;
}

/// A release of the same series within a week only mends faults.
bool is_patch_of(const FittedBuild& build, const System& system) {
  constexpr int kPatchDays = 7;
  if (std::abs(build.day - system.day) > kPatchDays) return false;
  const auto own = parse_version(system.version);
  return own && std::ranges::any_of(build.versions, [&](const std::string& version) {
           const auto other = parse_version(version);
           return other && other->numbers[0] == own->numbers[0] &&
                  other->numbers[1] == own->numbers[1] && other->candidate == own->candidate;
         });
}

/// A version that was fitted on the system's line, or a patch of it, is that build whenever it is
/// run.
void snap_to_version(const std::vector<FittedBuild>& builds, bool has_date, System& system) {
  const FittedBuild* same = nullptr;
  for (const FittedBuild& build : builds) {
    if (!build.versions.contains(system.version)) continue;
    if (!same || !has_date || std::abs(build.day - system.day) < std::abs(same->day - system.day))
      same = &build;
  }
  for (const FittedBuild& build : builds) {
    if (!same && is_patch_of(build, system)) same = &build;
  }
  if (same) system.day = same->day;
}

/// What the builds of a line hold in one of their sets.
std::set<std::string> all_of(const std::vector<FittedBuild>* builds,
                             std::set<std::string> FittedBuild::*member,
                             const std::set<std::string>* more) {
  std::set<std::string> all;
  if (more) all = *more;
  if (!builds) return all;
  for (const FittedBuild& build : *builds)
    all.insert((build.*member).begin(), (build.*member).end());
  return all;
}

}  // namespace

System ServingModel::system_of(const Deployment& deployment) const {
  const auto release = own_releases.find(name_of(deployment.engine));
  if (release != own_releases.end() && deployment.engine_version.empty() &&
      deployment.date.empty() && !(release->second.version + release->second.date).empty()) {
    Deployment placed = deployment;
    placed.engine_version = release->second.version;
    placed.date = release->second.date;
    return system_of(placed);
  }
  System system = describe_system(deployment);
  if (const auto* builds = builds_of(system))
    snap_to_version(*builds, !deployment.date.empty(), system);
  return system;
}

const FittedScope* ServingModel::find(const std::string& scope) const {
  const FittedScope* found = own.scope(scope);
  return found || !settled ? found : settled->scope(scope);
}

const std::vector<FittedBuild>* ServingModel::builds_of(const System& system) const {
  const std::string line = system.line();
  const std::vector<FittedBuild>* found = own.line(line);
  return found || !settled ? found : settled->line(line);
}

Terms ServingModel::wide_logs(const std::vector<Membership>& scopes) const {
  Terms logs;
  for (const TermInfo& info : term_table()) logs[info.term] = std::log(info.prior);
  for (const Membership& member : scopes) {
    const FittedScope* fitted = find(member.name);
    for (int direction = 0; fitted && direction < kDirectionCount; ++direction) {
      if (fitted->means[direction] == 0) continue;
      add_scaled(logs, member.weight * fitted->means[direction], direction_terms(direction));
    }
  }
  return logs;
}

void ServingModel::add_causes(const System& system, const Membership& member,
                              Belief& belief) const {
  const FittedScope* fitted = find(member.name);
  belief.add(
      member.name, member.scope,
      fitted ? fitted->deviations : variation.spreads[static_cast<int>(member.scope)],
      member.weight *
          (fitted ? 1 : variation.factor(member.scope, system.vendor == "amd", system.pooled)),
      fitted != nullptr);
}

void ServingModel::take_builds(const System& system, const std::vector<Membership>& scopes,
                               Belief& belief) const {
  const Between near = between(*builds_of(system), system);
  const System plain = system.plain();
  double carried = 0;
  for (const auto& [build, weight] : near.weights) carried += weight;
  // What a user's runs show of their machine does not fade with the software's date.
  const bool lasting = own.lines.contains(system.line());
  Terms drift;
  add_scaled(drift, kDriftError, wide_logs(memberships(plain, system.day, variation.last_day)));
  for (const auto& [build, weight] : near.weights) {
    const double share = !lasting ? weight : near.weights.size() == 1 ? 1 : weight / carried;
    const Terms wide = wide_logs(memberships(plain, build->day, variation.last_day));
    add_scaled(belief.logs, share, build->logs);
    add_scaled(belief.logs, -share, wide);
    if (build == near.nearest) add_scaled(drift, -kDriftError, wide);
  }
  belief.add(fmt::format("fitted {} {}", system.line(), near.nearest->day), near.nearest->factor);
  belief.nearness = std::min(2 * (1 - near.fresh), 1.0);
  // What has faded leaves the setup's mean, which a few builds fix only roughly.
  double unknown = near.fresh + (lasting ? 0 : std::pow(1 - carried, 2) / 2);
  const double relaunch = 1 - std::pow(build_likeness(kRelaunchDays), 2);
  if (!lasting && near.nearest->campaigns < 2) unknown = std::max(unknown, relaunch);
  if (near.nearest->variants.contains(system.launch))
    belief.sameness = std::max(1 - unknown / relaunch, 0.0);
  add_causes(
      system,
      {Scope::build, fmt::format("build {} {}", system.line(), system.day), std::sqrt(unknown)},
      belief);

  const std::vector<Membership> then = memberships(plain, near.nearest->day, variation.last_day);
  belief.add(fmt::format("drift {} {}", system.line(), system.day), std::span(&drift, 1));
  for (Membership member : scopes) {
    if (near.nearest->variants.contains(member.variant)) continue;
    member.weight -= weight_in(then, member.name);
    add_causes(system, member, belief);
  }
  for (Membership member : then) {
    if (std::any_of(scopes.begin(), scopes.end(),
                    [&](const Membership& each) { return each.name == member.name; }))
      continue;
    member.weight = -member.weight;
    add_causes(system, member, belief);
  }
}

Belief ServingModel::belief(const System& system, int day) const {
  const std::vector<Membership> scopes = memberships(system, day, variation.last_day);
  Belief belief{wide_logs(scopes), {}, builds_of(system) != nullptr};
  if (belief.was_run) {
    take_builds(system, scopes, belief);
  } else if (dense) {
    const Terms wide = belief.logs;
    belief = dense->belief(system, novelty.value);
    for (const TermInfo& info : term_table())
      belief.logs[info.term] += wide[info.term] - std::log(info.prior);
  } else {
    for (const Membership& member : scopes) add_causes(system, member, belief);
    add_causes(system, {Scope::build, fmt::format("build {} {}", system.line(), system.day)},
               belief);
  }
  add_causes(system, {Scope::campaign, fmt::format("campaign {} {}", system.line(), system.day)},
             belief);
  return belief;
}

bool ServingModel::knows_engine(const System& system) const {
  return find("engine " + system.engine) || builds_of(system) ||
         (dense && dense->versions.contains(system.engine));
}

bool ServingModel::knows_setup(const System& system) const {
  return builds_of(system) || (dense && DenseOffsets::seen_of(dense->versions, system));
}

bool ServingModel::has_run(const System& system) const {
  const auto holds = [&](std::set<std::string> FittedBuild::*member,
                         DenseOffsets::Seen DenseOffsets::*seen, const std::string& value) {
    const std::vector<FittedBuild>* of_base = settled ? settled->line(system.line()) : nullptr;
    return all_of(builds_of(system), member,
                  dense ? DenseOffsets::seen_of(*dense.*seen, system) : nullptr)
               .contains(value) ||
           all_of(of_base, member, nullptr).contains(value);
  };
  // A speculative run holds all the work of a plain step.
  return holds(&FittedBuild::sizes, &DenseOffsets::sizes, system.size) &&
         (system.drafter == name_of(Family::none) ||
          holds(&FittedBuild::variants, &DenseOffsets::drafters, system.drafter));
}

bool ServingModel::knows_drafter(const System& system) const {
  if (system.drafter == name_of(Family::none)) return knows_engine(system);
  if (find(fmt::format("drafter {} {}", system.engine, system.drafter)) || has_run(system))
    return true;
  if (!dense || !dense->drafters.contains(system.engine)) return false;
  return std::ranges::any_of(dense->drafters.at(system.engine), [&](const auto& card) {
    return card.second.contains(system.drafter);
  });
}

std::string ServingModel::version_warning(const System& system) const {
  const std::set<std::string> known =
      all_of(builds_of(system), &FittedBuild::versions,
             dense ? DenseOffsets::seen_of(dense->versions, system) : nullptr);
  if (known.empty() || system.version.empty() || known.contains(system.version)) return {};
  std::string list;
  for (const std::string& version : known) list += (list.empty() ? "" : ", ") + version;
  return fmt::format("the profile was calibrated for this model and GPU on {} version {}, not {}",
                     system.engine, list, system.version);
}

}  // namespace speccast
