#include <fmt/core.h>

#include <algorithm>
#include <boost/algorithm/string/join.hpp>
#include <cmath>
#include <utility>

#include "calibrate/report_json.h"
#include "cli/answer.h"
#include "cli/commands.h"
#include "cli/given_evidence.h"
#include "cli/predict_options.h"
#include "cli/prediction_report.h"
#include "cli/terminal/text.h"
#include "io/error.h"
#include "io/files.h"
#include "io/statistics.h"
#include "launch/shell_words.h"
#include "study/uncertainty/response.h"

namespace speccast {
namespace {

std::string_view load_column(const Case& inputs) {
  return inputs.has(col::rate) ? col::rate : col::concurrency;
}

/// A few runs are shown as they were read, which is where a column left out shows.
TextTable runs_table(const FitReport& fit, const Profile& profile, bool every_figure) {
  TextTable table{{"run, as read", "figure", "measured", "before", "after"}};
  std::vector<FitReport::Figure> figures = fit.figures;
  std::ranges::stable_sort(figures, {}, [](const FitReport::Figure& each) {
    return each.inputs.real(load_column(each.inputs)).value_or(1);
  });
  const Case* last = nullptr;
  for (const FitReport::Figure& each : figures) {
    const bool same = last != nullptr && *last == each.inputs && each.metric != figures[0].metric;
    if (same && !every_figure) continue;
    last = &each.inputs;
    const Deployment deployment = deployment_on(profile, each.inputs, false);
    const std::string_view load = load_column(each.inputs);
    const std::string depth =
        deployment.drafter.adaptive ? "adaptive depth" : fmt::format("depth {}", deployment.depth);
    const std::string name =
        fmt::format("{} x {}, {}, {}, {} {}", gpus_in_all(deployment), deployment.gpu.name,
                    deployment.model.quant, depth, load, each.inputs.real(load).value_or(1));
    table.rows.push_back({same ? "" : name, std::string(name_of(each.metric)),
                          figure(each.measured), figure(each.before), figure(each.after)});
  }
  return table;
}

/// "Decoding was 12% off at the median, and the fit is 2% off."
std::string how_far_off(const FitReport& fit) {
  std::string text;
  for (const bool first_token : {false, true}) {
    std::vector<double> before, after;
    for (const FitReport::Figure& each : fit.figures) {
      if (is_first_token(each.metric) != first_token) continue;
      before.push_back(std::abs(each.before / each.measured - 1));
      after.push_back(std::abs(each.after / each.measured - 1));
    }
    if (before.empty()) continue;
    text += fmt::format("{} {} off before, and the fit is {} off. ",
                        first_token ? "TTFT was" : "At the median, decoding was",
                        percent(median(before)), percent(median(after)));
  }
  if (!text.empty()) text.pop_back();
  return text;
}

/// "The tau of ... moved from 2.99 to 1.60 (1.52 to 1.68).", for the first few heads.
std::string taus_moved(const FitReport& fit) {
  constexpr std::size_t kMost = 2;
  std::vector<std::string> said;
  for (const Change& change : fit.moved) {
    if (change.unit != "tokens" || said.size() == kMost) continue;
    said.push_back(fmt::format("The {} moved from {} to {} ({}).", change.name,
                               figure(change.before), figure(change.after.value),
                               interval(change.after)));
  }
  return boost::join(said, " ");
}

void add_misfits(const FitReport& fit, std::size_t most, Report& report) {
  if (fit.misfits.empty()) return;
  report.heading(fmt::format("Figures that the fit does not explain, and gives little weight ({})",
                             fit.misfits.size()));
  TextTable table{{"run", "figure", "measured", "fitted", "error"}};
  for (const auto& [run, metric, measured, fitted] : fit.misfits) {
    if (table.rows.size() == most) break;
    table.rows.push_back(
        {run, metric, figure(measured), figure(fitted), percent(fitted / measured - 1, true)});
  }
  report.table(std::move(table));
}

void add_terms(const FitReport& fit, Report& report) {
  if (!fit.moved.empty()) {
    report.heading("What moved");
    TextTable table{{"term", "before", "after", "90% interval", "unit"}};
    for (const Change& change : fit.moved) {
      table.rows.push_back({change.name, figure(change.before), figure(change.after.value),
                            interval(change.after), change.unit});
    }
    report.table(table.without_empty_columns());
  }
  if (fit.undetermined.empty()) return;
  report.heading("What these files cannot pin down");
  TextTable table;
  for (const std::string& each : fit.undetermined) table.rows.push_back({each});
  report.table(std::move(table));
}

std::string what_was_fitted(const Calibration& calibration, const Evidence& evidence) {
  std::vector<std::string> parts;
  const auto count = [&](std::size_t number, const char* noun) {
    if (number > 0) parts.push_back(fmt::format("{} {}{}", number, noun, number == 1 ? "" : "s"));
  };
  count(calibration.runs_used, "run");
  count(evidence.measurements.size(), "measurement file");
  count(evidence.traces.size(), "routing trace");
  count(evidence.curves.size(), "acceptance curve");
  return parts.empty() ? "nothing new" : boost::join(parts, ", ");
}

Report fit_report(const Calibration& calibration, const Evidence& evidence, const std::string& out,
                  bool verbose) {
  constexpr std::size_t kMostFigures = 10, kMostVerboseFigures = 200, kMostMisfits = 4,
                        kMostNotes = 4;
  const FitReport& fit = calibration.report;
  Report report{
      fmt::format("Wrote {}, fitted to {}.", out, what_was_fitted(calibration, evidence))};
  if (calibration.runs_known > 0) {
    report.title +=
        fmt::format(" Already in the base, so not counted again: {}.", calibration.runs_known);
  }
  report.paragraph(how_far_off(fit));
  if (!verbose) report.paragraph(taus_moved(fit));
  for (const std::string& finding : fit.findings) report.paragraph(finding);
  if (!fit.figures.empty() && fit.figures.size() <= kMostVerboseFigures) {
    TextTable runs =
        runs_table(fit, calibration.profile, verbose || fit.figures.size() <= kMostFigures);
    if (verbose || runs.rows.size() <= kMostFigures) report.table(std::move(runs));
  }
  add_misfits(fit, verbose ? fit.misfits.size() : kMostMisfits, report);
  const std::size_t notes = verbose ? fit.notes.size() : std::min(fit.notes.size(), kMostNotes);
  for (std::size_t i = 0; i < notes; ++i) report.paragraph(fit.notes[i]);
  if (notes < fit.notes.size())
    report.paragraph(fmt::format("--verbose has {} more notes.", fit.notes.size() - notes));
  if (verbose) add_terms(fit, report);
  report.paragraph(fit.next_run);
  report.paragraph(fmt::format("To predict with it, add: --profile {}", shell_word(out)));
  return report;
}

int run_calibrate(const Arguments& arguments) {
  const std::string out = arguments.text("out");
  if (out.empty()) fail("calibrate needs --out FILE, the profile to write");
  const PredictOptions options = predict_options(arguments, "fitting");
  const Profile base = load_profile(arguments.text("base"));
  allow_update(arguments.text("base"));
  const Evidence evidence = given_evidence(arguments);
  check_output(out);
  for (const std::string& warning : evidence.warnings) warn(warning);
  const Calibration calibration = calibrate(evidence, base, options);
  save_profile(calibration.profile, out);
  if (arguments.has("json")) {
    print(results_json(calibration));
  } else {
    print(fit_report(calibration, evidence, out, arguments.has("verbose")).text());
  }
  return 0;
}

}  // namespace

Command calibrate_command() {
  return {
      .name = "calibrate",
      .summary = "fit a profile to your own measurements",
      .operands = "FILE...",
      .least_operands = 1,
      .most_operands = kAnyNumber,
      .about =
          "Updates a profile with measurements: runs tables, benchmark results, the files of "
          "'speccast measure', routing traces and acceptance curves. Each file's kind is told from "
          "its content. Input flags supply what a file does not say, such as the GPU.",
      .examples = {"speccast calibrate my-runs.csv --out mine.json",
                   "speccast calibrate bench.json --gpu h200 --tp 8 --out mine.json"},
      .flags = {{"out", "FILE", "the profile to write"},
                {"base", "FILE",
                 "the profile to start from (default: the shipped one), or 'hardware' for that "
                 "one without any serving run"},
                kLaunchFlag,
                kCollectiveFlag,
                kVerboseFlag,
                kJsonFlag,
                kSeedFlag,
                kThreadsFlag},
      .inputs = every_input(),
      .run = run_calibrate};
}

}  // namespace speccast
