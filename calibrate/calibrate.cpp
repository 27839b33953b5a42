#include "calibrate/calibrate.h"

#include <algorithm>

#include "calibrate/drafts/acceptance_fit.h"
#include "calibrate/drafts/routing_fit.h"
#include "calibrate/kept_runs.h"
#include "calibrate/kernels/kernel_fit.h"
#include "calibrate/readings.h"
#include "calibrate/serving/screening.h"
#include "io/error.h"

namespace speccast {
namespace {

/// The run with its drafter and depth spelt out, as a prediction of it would take them.
Run with_drafter(const Run& given, const Profile& profile) {
  Run run = given;
  const Deployment deployment = deployment_on(profile, run.inputs, false);
  const int most = deployment.drafter.draft(deployment.depth).most_tokens();
  // A tau that is derived from a client's timings may be a little over 1 with no drafter.
  constexpr double kDerived = 1.05;
  if (run.tau && *run.tau > most * (deployment.depth == 0 ? kDerived : 1)) {
    fail("tau is {}, above the {} that depth {} can give; check depth and drafter", *run.tau, most,
         deployment.depth);
  }
  run.inputs.set(col::drafter, name_of(deployment.drafter.family))
      .set(col::depth, deployment.depth);
  if (deployment.drafter.tree_tokens > 0 && !deployment.drafter.adaptive) {
    run.inputs.set(col::tree_topk, deployment.drafter.tree_topk)
        .set(col::tree_tokens, deployment.drafter.tree_tokens);
  }
  return run;
}

/// Acceptance is kept by workload and depth, so a run that mixes them cannot be laid to any one.
/// An unnamed head goes by its target's name, however the path to that is spelt.
std::vector<Run> unmixed(std::vector<Run> runs, const Profile& profile) {
  std::erase_if(runs, [](const Run& run) { return !has_one_draft(run); });
  for (Run& run : runs) {
    const Deployment deployment = deployment_on(profile, run.inputs, false);
    run.inputs.set(col::model, deployment.model.name).set(col::head, deployment.drafter.head);
  }
  return runs;
}

/// Says which figures cannot be used as the user probably expects.
void note_unused(std::span<const Run> runs, FitReport& report) {
  constexpr double kShortStep = 0.85;
  const auto mixed = std::ranges::find_if(runs, [](const Run& run) {
    return run.tau > 1 && !has_one_draft(run) && !assumes_acceptance(run);
  });
  if (mixed != runs.end()) {
    report.notes.push_back(
        mixed->place +
        " has the tau of a mix of depths or workloads. Such runs correct step times but not "
        "acceptance, so predictions will not reproduce their speed; add a run of one depth and "
        "workload");
  }
  const auto short_step = std::ranges::find_if(runs, [](const Run& run) {
    return run.step_ms && run.tpot_ms && run.tau &&
           *run.step_ms < kShortStep * *run.tpot_ms * *run.tau;
  });
  if (short_step != runs.end()) {
    report.notes.push_back(
        short_step->place +
        " has a step_ms well below tpot_ms times tau. step_ms includes the waits for other "
        "requests' prompts, and is fitted in place of tpot_ms; leave it out if yours times "
        "decoding alone");
  }
}

}  // namespace

Calibration calibrate(const Evidence& evidence, const Profile& base,
                      const PredictOptions& options) {
  Calibration result{base};
  Profile& profile = result.profile;
  FitReport& report = result.report;
  if (!evidence.measurements.empty()) {
    profile.kernels = fit_kernels(evidence.measurements, profile.kernels, report);
  }
  std::vector<Run> runs;
  std::vector<std::string> refusals;
  for (const Run& run : evidence.runs) {
    if (readings_of(run, false).empty() && run.accept_by_position.empty()) {
      report.notes.push_back(run.place + " has no measured figure, and was passed over");
    } else if (profile.runs.contains(fingerprint(run))) {
      ++result.runs_known;
    } else {
      try {
        refusals.emplace_back();
        runs.push_back(with_drafter(run, profile));
        profile.runs.insert(fingerprint(run));
      } catch (const InputError& error) {
        refusals.back() = run.place + ": " + error.what();
      }
    }
  }
  pass_over(refusals, report);
  note_unused(runs, report);
  if (runs.empty() && result.runs_known == 0 && evidence.measurements.empty() &&
      evidence.traces.empty() && evidence.curves.empty()) {
    fail("the files hold nothing measured; give runs with a figure such as tpot_ms or tau");
  }

  if (!evidence.traces.empty())
    profile.routing = fit_routing(evidence.traces, profile.routing, report);
  profile.acceptance =
      fit_acceptance(unmixed(runs, profile), evidence.curves, profile.acceptance, report);
  const std::vector<Run> implied = refit_with(runs, profile, options, report);
  result.runs_used = static_cast<int>(profile.runs.size() - base.runs.size());
  // A run that cannot be one of its inputs says nothing of their acceptance either.
  const auto passed_over = [&](const Run& run) { return !profile.runs.contains(fingerprint(run)); };
  if (std::erase_if(runs, passed_over) > 0) {
    FitReport already_given;
    profile.acceptance =
        fit_acceptance(unmixed(runs, profile), evidence.curves, base.acceptance, already_given);
  }
  if (!implied.empty()) {
    profile.acceptance = fit_acceptance(unmixed(implied, profile), {}, profile.acceptance, report);
    report.notes.push_back(fmt::format(
        "{} speculative runs have a speed but no tau, so their acceptance rests on predicted step "
        "times; measure tau to tell the two apart",
        implied.size()));
  }
  for (const std::string& source : evidence.sources) {
    if (std::find(profile.sources.begin(), profile.sources.end(), source) ==
        profile.sources.end()) {
      profile.sources.push_back(source);
    }
  }
  return result;
}

}  // namespace speccast
