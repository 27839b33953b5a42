#pragma once

#include <array>
#include <string_view>

namespace speccast {

/// What a serving engine adds to kernel curves. Each is described in terms.cpp.
// clang-format off
enum class Term {
  floor, small_ops, dense_memory, dense_compute, expert_memory, expert_compute,
  decode_attention, verify_attention, prefill_attention, link_latency, link_bandwidth,
  draft_kernels, agreement,
  host_step, host_sequence, host_launch, host_verify, host_pass,
  sync_step, sync_sequence, sync_verify, sync_lookup, sync_block,
  front_request, front_token, draft_host,
  expert_floor, shared_experts, imbalance, mixer_kernels, verify_cache,
  exchange_latency, exchange_bandwidth, prompt_experts, verify_experts,
  host_chunk, sync_prefill, sync_pass, sync_token, sync_groups, sync_drafting,
  host_draft_layer,
  front_backlog, front_stall, handoff, transfer, unoverlapped,
};
// clang-format on

inline constexpr int kTermCount = static_cast<int>(Term::unoverlapped) + 1;

constexpr bool is_kernel_term(Term term) {
  return term < Term::host_step || (term >= Term::expert_floor && term < Term::host_chunk);
}
constexpr bool is_host_term(Term term) {
  return (term >= Term::host_step && term < Term::front_request) ||
         (term >= Term::host_chunk && term < Term::front_backlog);
}

/// Terms that act on what others have already scaled, so a slower node leaves them alone.
constexpr bool is_modifier(Term term) {
  return term == Term::verify_attention || term == Term::draft_kernels || term == Term::agreement ||
         (term >= Term::draft_host && term < Term::host_chunk) || term >= Term::transfer;
}

/// One number for each term: its value, or a slope with respect to its logarithm.
struct Terms {
  std::array<double, kTermCount> values{};
  double& operator[](Term term) { return values[static_cast<int>(term)]; }
  double operator[](Term term) const { return values[static_cast<int>(term)]; }
};

/// The scopes of a first-format profile's offsets; offsets/spreads.h has today's. A setup is an
/// engine, a chip, a model and a weight type, and `card` is that setup on one kind of GPU.
enum class Level { shared, engine, version, chip, model, setup, card };

inline constexpr int kLevelCount = static_cast<int>(Level::card) + 1;

struct TermInfo {
  Term term;
  std::string_view name;
  double prior;  ///< A factor for kernel terms and modifiers, seconds for the others.
  std::array<double, kLevelCount> spread;  ///< Of a first-format offset that no run touched.
  std::string_view meaning;
};

const std::array<TermInfo, kTermCount>& term_table();

/// The same terms with the host's work, overlapped or not, scaled by `factor`.
Terms with_host_scaled(Terms terms, double factor);

}  // namespace speccast
