#include "study/prediction_json.h"

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <nlohmann/json.hpp>

#include "study/step_part_list.h"
#include "study/sweep.h"

namespace speccast {
namespace {

Json json_of(const Percentiles& times) {
  return {{"p50", rounded(times.p50)}, {"p90", rounded(times.p90)}, {"p99", rounded(times.p99)}};
}

Json json_of(const PoolReport& pool) {
  return {{"name", pool.name},
          {"gpus", pool.gpus},
          {"busy", rounded(pool.busy)},
          {"queue_ms", rounded(pool.queue_ms)},
          {"mean_cache_use", rounded(pool.mean_cache_use)},
          {"peak_cache_use", rounded(pool.peak_cache_use)}};
}

Json json_of(const ServerReport& server) {
  Json json{{"overloaded", server.overloaded},
            {"can_start", server.can_start},
            {"settled", server.settled},
            {"ttft_ms", json_of(server.ttft_ms)},
            {"tpot_ms", json_of(server.tpot_ms)},
            {"gap_ms", json_of(server.gap_ms)},
            {"end_to_end_ms", json_of(server.end_to_end_ms)},
            {"queue_ms", json_of(server.queue_ms)},
            {"queued_share", rounded(server.queued_share)},
            {"limit_percentile", rounded(server.limit_percentile)},
            {"limit_ttft_ms", rounded(server.limit_ttft_ms)},
            {"limit_tpot_ms", rounded(server.limit_tpot_ms)},
            {"goodput_tok_s", rounded(server.goodput_tok_s)},
            {"within_limits", rounded(server.within_limits)},
            {"requests_per_s", rounded(server.requests_per_s)},
            {"prompt_tokens", rounded(server.prompt_tokens)},
            {"prefix_hit", rounded(server.prefix_hit)},
            {"host_hit", rounded(server.host_hit)},
            {"ideal_hit", rounded(server.ideal_hit)},
            {"mean_batch", rounded(server.mean_batch)},
            {"depth", server.depth},
            {"verified_tokens", server.verified_tokens},
            {"cache_tokens", rounded(server.cache_tokens)},
            {"fitting_requests", server.fitting_requests},
            {"mean_cache_use", rounded(server.mean_cache_use)},
            {"peak_cache_use", rounded(server.peak_cache_use)},
            {"preemptions", rounded(server.preemptions)}};
  if (server.pools.empty()) return json;
  for (const PoolReport& pool : server.pools) json["pools"].push_back(json_of(pool));
  json["limiting_pool"] = server.limiting_pool;
  json["transfer_ms"] = rounded(server.transfer_ms);
  return json;
}

Json json_of(const Memory& memory) {
  return {{"weights_bytes", rounded(memory.weights)},
          {"drafter_weights_bytes", rounded(memory.drafter_weights)},
          {"workspace_bytes", rounded(memory.workspace)},
          {"cache_bytes", rounded(memory.cache)}};
}

Json results_of(std::span<const Prediction> predictions) {
  Json results = Json::array();
  for (const Prediction& prediction : predictions) results.push_back(speccast::json_of(prediction));
  return results;
}

}  // namespace

double rounded(double value) {
  const std::string digits = fmt::format("{:.6g}", value);
  std::from_chars(digits.data(), digits.data() + digits.size(), value);
  return value;
}

Json json_of(const Estimate& estimate) {
  return {{"value", rounded(estimate.value)},
          {"lo", rounded(estimate.lo)},
          {"hi", rounded(estimate.hi)}};
}

Json json_of(const Case& inputs) {
  Json json = Json::object();
  for (const Column& column : input_columns()) {
    if (!inputs.has(column.name)) continue;
    Json& value = json[std::string(column.name)];
    if (column.type == Column::Type::integer) {
      value = *inputs.integer(column.name);
    } else if (column.type == Column::Type::real) {
      value = *inputs.real(column.name);
    } else {
      value = inputs.text(column.name);
    }
  }
  return json;
}

Json json_of(const StepParts& parts) {
  Json json, sources;
  for (const StepPart& part : parts_of(parts)) {
    json[fmt::format("{}_ms", part.name)] = rounded(part.ms);
    sources[std::string(part.name)] = name_of(part.source);
  }
  json["sources"] = std::move(sources);
  json["bound"] = parts.bound;
  json["host_busy_ms"] = rounded(parts.host_busy_ms);
  json["experts_touched"] = rounded(parts.experts_touched);
  json["bytes_read"] = rounded(parts.bytes_read);
  return json;
}

Json json_of(const Prediction::Backing& backing) {
  constexpr std::array kLevels{"none", "neighbours", "setup"};
  return {{"level", kLevels[static_cast<int>(backing.level)]},
          {"runs", backing.runs},
          {"line", backing.line}};
}

Json json_of(const Prediction& prediction) {
  Json json{{"id", prediction.inputs.text(col::id)}};
  if (!prediction.error.empty()) {
    json["error"] = prediction.error;
    json["inputs"] = json_of(prediction.inputs);
    return json;
  }
  json["completed"] = prediction.completed;
  for (std::size_t i = 0; i < kMetricNames.size(); ++i) {
    json[std::string(kMetricNames[i])] = json_of(prediction.metrics[i]);
  }
  Json& positions = json["accept_by_position"] = Json::array();
  for (const double chance : prediction.accept_by_position) positions.push_back(rounded(chance));
  json["acceptance_basis"] = prediction.acceptance_basis;
  json["gpus"] = prediction.gpus;
  json["parts"] = json_of(prediction.parts);
  json["memory"] = json_of(prediction.memory);
  json["server"] = json_of(prediction.server);
  json["backing"] = json_of(prediction.backing);
  json["inputs"] = json_of(prediction.inputs);
  json["defaults"] = prediction.defaults;
  json["warnings"] = prediction.warnings;
  return json;
}

std::string results_json(std::span<const Prediction> predictions) {
  return json_text(Json{{"results", results_of(predictions)}});
}

Json results_list(const Sweep& sweep) {
  Json results = results_of(sweep.predictions);

  for (std::size_t i = 0; i < sweep.measured.size(); ++i) {
    for (const auto& [metric, figures] : sweep.measured[i]) {
      results[i]["measured"][std::string(name_of(metric))] = figures;
    }
  }
  for (const DepthLadder& ladder : sweep.ladders) {
    for (std::size_t i = 0; i < ladder.rows.size(); ++i) {
      results[ladder.rows[i]]["best_depth"] = i == ladder.best;
      results[ladder.rows[i]]["chance_best_depth"] = rounded(ladder.chances[i]);
    }
  }
  return results;
}

std::string results_json(const Sweep& sweep, const std::optional<ExchangeRate>& rate) {
  Json results = results_list(sweep);
  if (rate) results[0]["exchange_rate"] = json_of(*rate);
  return json_text(Json{{"results", std::move(results)}});
}

}  // namespace speccast
