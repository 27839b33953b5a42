#include "study/sweep_csv.h"

#include <fmt/core.h>

#include <algorithm>

#include "io/table.h"
#include "study/step_part_list.h"

namespace speccast {
namespace {

using Cells = std::vector<std::pair<std::string, std::string>>;

/// By heading.
Cells figures_of(const Prediction& prediction, bool best) {
  Cells cells;
  const auto add = [&](std::string heading, double value) {
    cells.emplace_back(std::move(heading), fmt::format("{:.6g}", value));
  };
  for (std::size_t i = 0; i < kMetricNames.size(); ++i) {
    add(std::string(kMetricNames[i]), prediction.metrics[i].value);
    add(fmt::format("{}_lo", kMetricNames[i]), prediction.metrics[i].lo);
    add(fmt::format("{}_hi", kMetricNames[i]), prediction.metrics[i].hi);
  }
  for (const StepPart& part : parts_of(prediction.parts)) {
    add(fmt::format("{}_ms", part.name), part.ms);
  }
  cells.emplace_back("bound", prediction.parts.bound);
  add("experts_touched", prediction.parts.experts_touched);
  add("goodput_tok_s", prediction.server.goodput_tok_s);
  add("fitting_requests", prediction.server.fitting_requests);
  add("peak_cache_use", prediction.server.peak_cache_use);
  add("preemptions", prediction.server.preemptions);
  cells.emplace_back("overloaded", prediction.server.overloaded ? "true" : "false");
  cells.emplace_back("best_depth", best ? "true" : "false");
  cells.emplace_back("can_start", prediction.server.can_start ? "true" : "false");
  return cells;
}

}  // namespace

std::string results_csv(const Sweep& sweep) {
  std::vector<std::string> inputs;
  for (const Column& column : input_columns()) {
    if (std::any_of(sweep.predictions.begin(), sweep.predictions.end(),
                    [&](const Prediction& each) { return each.inputs.has(column.name); })) {
      inputs.emplace_back(column.name);
    }
  }
  std::vector<std::string> header = inputs;
  for (const auto& cell : figures_of({}, false)) header.push_back(cell.first);
  header.emplace_back("error");
  std::string csv = csv_row(header);

  const std::vector<bool> best = sweep.best_depths();
  for (std::size_t i = 0; i < sweep.predictions.size(); ++i) {
    const Prediction& prediction = sweep.predictions[i];
    std::vector<std::string> row;
    row.reserve(header.size());
    for (const std::string& column : inputs) row.push_back(prediction.inputs.text(column));
    for (const auto& cell : figures_of(prediction, best[i])) {
      row.push_back(prediction.error.empty() ? cell.second : "");
    }
    row.push_back(prediction.error);
    csv += csv_row(row);
  }
  return csv;
}

}  // namespace speccast
