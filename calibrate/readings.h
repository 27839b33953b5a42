#pragma once

#include <span>
#include <string>
#include <vector>

#include "import/run.h"
#include "study/prediction.h"

namespace speccast {

/// A measured figure, with the metric that it is a measurement of.
struct Reading {
  Metric metric{};
  double value = 0;
};

/// Every figure of a run. With `means`, its ttft_ms and tpot_ms are means over requests.
std::vector<Reading> readings_of(const Run& run, bool means);

bool assumes_acceptance(const Run& run);
/// Whether a run's tau is that of one depth on one workload, with no acceptance assumed.
bool has_one_draft(const Run& run);

/// What the simulator gives for a run's time to first token; 0 where it gave nothing.
struct FirstTokenTimes {
  double median_ms = 0, mean_ms = 0;
};

/// Whether each run's latencies are means: as its `latency_stat` says, or else as its campaign's
/// first-token times show. A closed loop opens with a burst that waits far longer than the rest,
/// so its mean climbs with concurrency while its median stays flat. Adds a note for each campaign
/// that was taken for means.
std::vector<bool> latencies_are_means(std::span<const Run> runs,
                                      std::span<const FirstTokenTimes> simulated,
                                      std::vector<std::string>& notes);

/// The same for the same inputs and figures, whatever the labels.
std::string fingerprint(const Run& run);

}  // namespace speccast
