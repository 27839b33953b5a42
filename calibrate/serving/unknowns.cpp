#include "calibrate/serving/unknowns.h"

#include <fmt/core.h>

#include <cmath>
#include <map>
#include <set>

#include "io/statistics.h"

namespace speccast {
namespace {

struct Wanted {
  Unknowns::Unknown unknown;
  Terms loading;
};

/// Narrow scopes come first, which keeps the factor of the normal equations sparse.
auto place_of(const Unknowns::Unknown& unknown) {
  const bool campaign = unknown.scope == Scope::campaign;
  const int tier = campaign ? 0 : !unknown.shared ? 1 : 2;
  return std::tuple(tier, -static_cast<int>(unknown.scope), unknown.name, unknown.direction);
}

/// One user's runs cannot tell a slow model or release from a slow node.
bool stays_with_line(Scope scope) {
  return scope == Scope::model || scope == Scope::port || scope == Scope::debut ||
         scope == Scope::release;
}

class Collector {
 public:
  Collector(const ServingModel& base, std::span<const Batch> batches) : base_(base) {
    for (const Batch& batch : batches) {
      days_[batch.system.line()].insert(batch.system.day);
      if (batch.system.dated) dated_lines_.insert(batch.system.line());
    }
  }

  std::vector<Wanted> wanted(const Batch& batch, const Belief& belief) const {
    const std::string line = batch.system.line();
    std::vector<Wanted> all;
    for (const Cause& cause : belief.causes) {
      Unknowns::Unknown unknown{cause.name, cause.index, cause.scope};
      if (cause.scope == Scope::campaign) {
        unknown.name += " " + batch.campaign;
      } else if (cause.fitted || (base_.settled && stays_with_line(cause.scope))) {
        // A build's terms leave these offsets out, so they could not keep such a move.
        if (varies_in_build(cause.scope)) continue;
        unknown.name += " for " + line;
        unknown.copy = true;
      } else if (cause.scope != Scope::build) {
        unknown.shared = true;
      } else if (!belief.was_run) {
        continue;
      }
      all.push_back({unknown, cause.loading});
    }
    const bool amd = batch.system.vendor == "amd", pooled = batch.system.pooled;
    const double factor = base_.variation.factor(Scope::build, amd, pooled);
    if (!belief.was_run) add_builds(batch.system, factor, all);
    // Another machine differs from those that the base has seen as one build does from another.
    if (belief.was_run) add_build("machine " + line, factor, all);
    // Beside a setup's dated runs, an undated campaign may be of any build. It keeps quirks of a
    // build's size to itself, and so only partly vouches for the newest release.
    if (!belief.was_run && !batch.system.dated && dated_lines_.contains(line)) {
      const std::size_t first = all.size();
      add_build(fmt::format("undated {} {}", line, batch.campaign), factor, all);
      for (Wanted& each : std::span(all).subspan(first)) {
        each.unknown.scope = Scope::campaign;
        each.unknown.copy = true;
      }
    }
    for (Wanted& each : all) {
      each.unknown.amd = amd;
      each.unknown.pooled = pooled;
    }
    return all;
  }

 private:
  void add_build(const std::string& name, double weight, std::vector<Wanted>& all) const {
    Belief build;
    build.add(name, Scope::build, base_.variation.spreads[static_cast<int>(Scope::build)], weight,
              false);
    for (const Cause& cause : build.causes)
      all.push_back({{name, cause.index, Scope::build}, cause.loading});
  }

  /// Each build has part of the earlier ones' quirks and adds its own, as the Cholesky factor of
  /// their likeness says. A long line is cut into stretches, so that its cost stays linear.
  void add_builds(const System& system, double factor, std::vector<Wanted>& all) const {
    constexpr int kStretch = 12;
    const std::string line = system.line();
    const int day = system.day;
    const std::set<int>& days = days_.at(line);
    const int place = static_cast<int>(std::distance(days.begin(), days.find(day))) % kStretch;
    const std::vector<int> near(std::prev(days.find(day), place), std::next(days.find(day)));
    TermCovariance likeness{};
    for (int one = 0; one <= place; ++one) {
      for (int other = 0; other <= place; ++other)
        likeness[one].values[other] = build_likeness(system, near[one], near[other]);
    }
    const std::vector<Terms> columns = factor_columns(likeness);
    for (int each = 0; each <= place; ++each) {
      add_build(fmt::format("build {} {}", line, near[each]), factor * columns[each].values[place],
                all);
    }
  }

  const ServingModel& base_;
  std::map<std::string, std::set<int>> days_;
  std::set<std::string> dated_lines_;
};

std::vector<int> days_for_time(const ServingModel& base, std::span<const Batch> batches) {
  const std::optional<int> middle = base.settled || base.dense ? std::nullopt : middle_day(batches);
  std::vector<int> days;
  for (const Batch& batch : batches)
    days.push_back(batch.system.dated ? batch.system.day : middle.value_or(batch.system.day));
  return days;
}

}  // namespace

std::optional<int> middle_day(std::span<const Batch> batches) {
  std::vector<double> dated;
  for (const Batch& batch : batches) {
    if (batch.system.dated) dated.push_back(batch.system.day);
  }
  return dated.empty() ? std::nullopt : std::optional(static_cast<int>(median(dated)));
}

Unknowns::Unknowns(const ServingModel& base, std::span<const Batch> batches)
    : days_(days_for_time(base, batches)) {
  const Collector collector(base, batches);
  std::vector<std::vector<Wanted>> wanted;
  std::map<decltype(place_of({})), std::pair<Unknown, int>> places;
  for (std::size_t i = 0; i < batches.size(); ++i) {
    const Belief belief = base.belief(batches[i].system, days_[i]);
    starts_.push_back(belief.logs);
    wanted.push_back(collector.wanted(batches[i], belief));
    for (const Wanted& each : wanted.back())
      places.try_emplace(place_of(each.unknown), each.unknown, 0);
  }
  for (auto& [place, entry] : places) {
    entry.second = static_cast<int>(unknowns_.size());
    unknowns_.push_back(entry.first);
  }
  for (const std::vector<Wanted>& own : wanted) {
    OffsetSolver::Links& links = links_.emplace_back();
    for (const Wanted& each : own)
      links.push_back({places.at(place_of(each.unknown)).second, each.loading});
  }
}

Terms Unknowns::moves(std::size_t batch, std::span<const double> values,
                      const std::vector<bool>& left_out) const {
  Terms sum;
  for (const auto& [unknown, loading] : links_[batch]) {
    if (left_out.empty() || !left_out[unknown]) add_scaled(sum, values[unknown], loading);
  }
  return sum;
}

}  // namespace speccast
