#include "calibrate/kept_runs.h"

#include <algorithm>
#include <map>
#include <utility>

#include "calibrate/readings.h"
#include "calibrate/serving/findings.h"
#include "calibrate/serving/screening.h"
#include "import/tables/runs_table.h"
#include "io/error.h"
#include "models/engines/releases.h"

namespace speccast {
namespace {

constexpr std::string_view kKeptPlace = "a run that the profile keeps";

KeptRun kept_of(const Run& run) {
  KeptRun kept{run.inputs};
  // The profile may next be used from another folder.
  for (const std::string_view column : {col::model, col::head, col::gpu, col::replay}) {
    const std::filesystem::path path = run.inputs.text(column);
    std::error_code error;
    const bool spelt_as_path = path.has_parent_path() || path.has_extension();
    if (spelt_as_path && exists(path, error))
      kept.inputs.set(column, absolute(path).lexically_normal().string());
  }
  for (const auto& [name, value] : kMeasuredColumns) {
    if (run.*value) kept.figures[std::string(name)] = *(run.*value);
  }
  return kept;
}

Run run_of(const KeptRun& kept) {
  Run run{kept.inputs, std::string(kKeptPlace)};
  for (const auto& [name, value] : kMeasuredColumns) {
    const auto found = kept.figures.find(std::string(name));
    if (found == kept.figures.end()) continue;
    if (!(found->second > 0))
      fail("{} has {} {}; calibrate that profile again", kKeptPlace, name, found->second);
    run.*value = found->second;
  }
  return run;
}

/// A run that names no release is of the newest that the others name, as a later case would be.
void take_newest_releases(std::span<const Run> runs, Profile& start) {
  std::map<std::string, int> newest;
  for (const auto& [engine, release] : start.serving.own_releases) {
    newest[engine] =
        build_of(chosen(kEngineNames, engine, Engine::vllm), release.version, release.date).day;
  }
  for (const Run& run : runs) {
    if (!run.inputs.has(col::engine_version) && !run.inputs.has(col::date)) continue;
    const System system = describe_system(deployment_on(start, run.inputs, false));
    if (system.day <= newest[system.engine]) continue;
    newest[system.engine] = system.day;
    start.serving.own_releases[system.engine] = {system.version, run.inputs.text(col::date)};
  }
}

/// The added runs that the fit took. One that it passed over is forgotten, so that it can be given
/// again once mended; runs that the profile already keeps do not make up for many such.
std::vector<KeptRun> fitted_of(std::span<const Run> added, const ServingFit& fit,
                               Profile& profile) {
  std::vector<KeptRun> kept;
  std::vector<std::string> refusals;
  for (const Run& run : added) {
    if (!is_timed(run)) continue;
    const bool taken = fit.fitted.contains(fingerprint(run));
    refusals.push_back(
        taken ? "" : run.place + ": cannot be a run of its inputs; calibrate it alone to see why");
    if (taken) {
      kept.push_back(kept_of(run));
    } else {
      profile.runs.erase(fingerprint(run));
    }
  }
  FitReport already_named;
  pass_over(refusals, already_named);
  return kept;
}

/// Undated runs are played as of the newest release. In a base they must not vouch for it, so a
/// setup that has no others is moved to the day at which the fit had it.
void date_the_undated(FittedOffsets& fitted, int last_day, int middle_day) {
  for (auto& [line, builds] : fitted.lines) {
    if (builds.front().day <= last_day) continue;
    builds.front().day = middle_day;
    builds.front().versions.clear();
  }
}

}  // namespace

std::vector<Run> refit_with(std::span<const Run> added, Profile& profile,
                            const PredictOptions& options, FitReport& report) {
  std::vector<Run> runs;
  std::copy_if(added.begin(), added.end(), std::back_inserter(runs), is_timed);
  if (runs.empty() && profile.kept.empty()) return {};

  Profile start = profile;
  start.serving.own = {};
  const bool founding = !start.serving.settled && !start.serving.dense;
  if (founding) start.serving = {};
  if (!start.serving.dense) start.serving.own_releases.clear();
  int lost = 0;
  for (const KeptRun& each : profile.kept) {
    Run run = run_of(each);
    try {
      deployment_on(start, run.inputs);
      if (run.inputs.has(col::replay)) resolve_load(run.inputs);
      runs.push_back(std::move(run));
    } catch (const InputError& error) {
      if (lost++ == 0)
        report.notes.push_back(
            fmt::format("{} cannot be played now ({}), so its setup stays as it was fitted",
                        kKeptPlace, error.what()));
    }
  }
  if (runs.empty()) return {};
  // Sums come out the same to the last bit only in one order.
  const auto order = [](const Run& run) {
    return std::tie(run.inputs.values(), run.tpot_ms, run.step_ms, run.tok_s_user, run.tok_s_total,
                    run.ttft_ms);
  };
  std::sort(runs.begin(), runs.end(),
            [&](const Run& a, const Run& b) { return order(a) < order(b); });

  const bool becomes_base = founding && runs.size() > kMostFoundingKept;
  if (!becomes_base) take_newest_releases(runs, start);

  ServingFit fit = fit_serving(runs, start, options, report);
  std::vector<KeptRun> kept = fitted_of(added, fit, profile);
  kept.insert(kept.end(), profile.kept.begin(), profile.kept.end());
  // What no playable run covers stays as it was fitted.
  if (lost > 0 || profile.kept.empty()) {
    fit.model.own.lines.merge(profile.serving.own.lines);
    fit.model.own.scopes.merge(profile.serving.own.scopes);
    fit.model.own_releases.merge(profile.serving.own_releases);
  }
  profile.serving = std::move(fit.model);
  profile.base_refitted &= lost > 0;
  if (becomes_base) {
    if (fit.middle_day)
      date_the_undated(profile.serving.own, profile.serving.variation.last_day, *fit.middle_day);
    profile.serving.settled =
        std::make_shared<const FittedOffsets>(std::exchange(profile.serving.own, {}));
    kept.clear();
  } else {
    report.next_run = next_run(added, profile, options);
  }
  std::sort(kept.begin(), kept.end(), [](const KeptRun& a, const KeptRun& b) {
    return std::tie(a.inputs.values(), a.figures) < std::tie(b.inputs.values(), b.figures);
  });
  profile.kept = std::move(kept);
  std::erase_if(fit.implied, [](const Run& run) { return run.place == kKeptPlace; });
  return std::move(fit.implied);
}

}  // namespace speccast
