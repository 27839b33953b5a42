#include "calibrate/readings.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/algorithm/string/join.hpp>
#include <boost/crc.hpp>
#include <cmath>
#include <map>
#include <set>

#include "io/statistics.h"
#include "io/text.h"

namespace speccast {
namespace {

/// Deviations of log TTFT about a prediction: of one run, and of a whole campaign's level.
constexpr double kRunSpread = 0.15, kLevelSpread = 0.25;
/// The runs table means medians, so means must be this much the better account (20 to 1).
constexpr double kOddsAgainstMeans = 6;
/// A run this many times off its campaign, whichever it is taken for, has no say.
constexpr double kOddRun = 3;

/// Twice the negative log likelihood of errors that share a level.
struct Misfit {
  double count = 0, sum = 0, squares = 0;

  void add(double error) {
    ++count;
    sum += error;
    squares += error * error;
  }
  double value() const {
    const double shared = sum * sum / (count + std::pow(kRunSpread / kLevelSpread, 2));
    return (squares - shared) / (kRunSpread * kRunSpread);
  }
};

/// The log errors of one campaign's TTFTs, if they are medians and if they are means.
struct Accounts {
  std::vector<double> as_median, as_mean;

  bool means() const {
    const double median_level = median(as_median), mean_level = median(as_mean);
    Misfit of_medians, of_means;
    for (std::size_t i = 0; i < as_median.size(); ++i) {
      const double off =
          std::min(std::abs(as_median[i] - median_level), std::abs(as_mean[i] - mean_level));
      if (off > std::log(kOddRun)) continue;
      of_medians.add(as_median[i]);
      of_means.add(as_mean[i]);
    }
    return of_means.value() + kOddsAgainstMeans < of_medians.value();
  }
};

}  // namespace

std::vector<Reading> readings_of(const Run& run, bool means) {
  using enum Metric;
  const std::pair<Metric, std::optional<double>> figures[]{
      {step_ms, run.step_ms},
      {tau, run.tau},
      {tok_s_user, run.tok_s_user},
      {tok_s_total, run.tok_s_total},
      {means ? tpot_mean_ms : tpot_ms, run.tpot_ms},
      {means ? ttft_mean_ms : ttft_ms, run.ttft_ms}};
  std::vector<Reading> readings;
  for (const auto& [metric, value] : figures) {
    if (value) readings.push_back({metric, *value});
  }
  if (run.tpot_mean_ms && !(means && run.tpot_ms))
    readings.push_back({tpot_mean_ms, *run.tpot_mean_ms});
  if (run.ttft_mean_ms && !(means && run.ttft_ms))
    readings.push_back({ttft_mean_ms, *run.ttft_mean_ms});
  return readings;
}

bool assumes_acceptance(const Run& run) {
  return run.inputs.has(col::assume_tau) || run.inputs.has(col::assume_accept);
}

bool has_one_draft(const Run& run) {
  const Case& inputs = run.inputs;
  return !inputs.has(col::depth_schedule) && inputs.text(col::adaptive_depth) != "on" &&
         inputs.text(col::workload).find('=') == std::string::npos && !assumes_acceptance(run);
}

std::vector<bool> latencies_are_means(std::span<const Run> runs,
                                      std::span<const FirstTokenTimes> simulated,
                                      std::vector<std::string>& notes) {
  std::map<std::string, Accounts> campaigns;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const Run& run = runs[i];
    if (run.inputs.has(col::latency_stat) || !run.ttft_ms || simulated[i].median_ms <= 0) continue;
    Accounts& accounts = campaigns[run.inputs.text(col::campaign)];
    accounts.as_median.push_back(std::log(*run.ttft_ms / simulated[i].median_ms));
    accounts.as_mean.push_back(std::log(*run.ttft_ms / simulated[i].mean_ms));
  }
  std::set<std::string> of_means;
  std::vector<std::string> taken;
  for (const auto& [name, accounts] : campaigns) {
    if (!accounts.means()) continue;
    of_means.insert(name);
    taken.push_back(name.empty() ? "the runs with no campaign" : name);
  }
  std::vector<bool> means;
  for (const Run& run : runs) {
    means.push_back(run.inputs.has(col::latency_stat)
                        ? run.inputs.text(col::latency_stat) == "mean"
                        : of_means.contains(run.inputs.text(col::campaign)));
  }
  if (!taken.empty()) {
    notes.push_back(fmt::format(
        "ttft_ms and tpot_ms were taken for means in {}, since TTFT climbs with concurrency there "
        "as a mean does and a median does not; set latency_stat to say which they are",
        boost::join(taken, ", ")));
  }
  return means;
}

std::string fingerprint(const Run& run) {
  // Only what a table would spell the same way whether or not it lists its defaults. The figures
  // tell runs apart that differ in the rest.
  constexpr std::pair<const char*, const char*> kTelling[]{
      {"model", ""},      {"experts", ""},     {"top_k", ""},        {"gpu", "b200"},
      {"engine", "vllm"}, {"drafter", "none"}, {"head", ""},         {"workload", ""},
      {"isl", "1024"},    {"osl", "1024"},     {"concurrency", "1"}, {"rate", ""}};
  std::string text;
  for (const auto& [column, usual] : kTelling) {
    text += (run.inputs.has(column) ? lower_case(run.inputs.text(column)) : usual) + ';';
  }
  const bool drafts = run.inputs.has(col::drafter) && run.inputs.text(col::drafter) != "none";
  text += std::to_string(run.inputs.integer(col::depth).value_or(drafts ? 3 : 0)) + ';';
  // The first format read no column of means, and its fingerprints must stay as they were.
  const Run told{.tok_s_user = run.tok_s_user,
                 .tok_s_total = run.tok_s_total,
                 .tpot_ms = run.tpot_ms,
                 .ttft_ms = run.ttft_ms,
                 .step_ms = run.step_ms,
                 .tau = run.tau};
  for (const auto& [metric, value] :
       readings_of(readings_of(told, false).empty() ? run : told, false)) {
    text += fmt::format("{}={};", name_of(metric), value);
  }
  for (const double chance : run.accept_by_position) text += fmt::format("{} ", chance);
  // CRC-64/ECMA, which unlike std::hash stays the same for stored profiles.
  boost::crc_optimal<64, 0x42F0E1EBA9EA3693> hash;
  hash.process_bytes(text.data(), text.size());
  return fmt::format("{:016x}", hash.checksum());
}

}  // namespace speccast
