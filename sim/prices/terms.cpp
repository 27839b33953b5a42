#include "sim/prices/terms.h"

namespace speccast {
namespace {

constexpr TermInfo row(Term term, std::string_view name, double prior, std::string_view meaning) {
  TermInfo info{term, name, prior, {}, meaning};
  info.spread.fill(is_kernel_term(term) || is_modifier(term) ? 0.08 : 0.25);
  return info;
}

}  // namespace

// The priors are weak: a kernel is as fast in a server as alone, and host work is a round guess.
const std::array<TermInfo, kTermCount>& term_table() {
  using enum Term;
  // clang-format off
  static constexpr std::array<TermInfo, kTermCount> kTable{
  row(floor,              "floor",              1,      "launch floor of a kernel in a server, over one alone"),
  row(small_ops,          "small_ops",          1,      "norms, rotary and sampling, which engines fuse"),
  row(dense_memory,       "dense_memory",       1,      "time to read dense weights"),
  row(dense_compute,      "dense_compute",      1,      "arithmetic of dense products"),
  row(expert_memory,      "expert_memory",      1,      "time to read touched experts"),
  row(expert_compute,     "expert_compute",     1,      "arithmetic of experts"),
  row(decode_attention,   "decode_attention",   1,      "attention of decoding sequences"),
  row(verify_attention,   "verify_attention",   0.03,   "share of attention's floor that each drafted token adds"),
  row(prefill_attention,  "prefill_attention",  1,      "attention of prompts"),
  row(link_latency,       "link_latency",       1,      "floor of a collective, waiting for the slowest rank included"),
  row(link_bandwidth,     "link_bandwidth",     1,      "time a byte in collectives"),
  row(draft_kernels,      "draft_kernels",      1,      "the drafter's kernels, beyond the factors above"),
  row(agreement,          "agreement",          1,      "how alike different requests route"),
  row(host_step,          "host_step",          1e-3,   "scheduling, inputs and outputs of a step"),
  row(host_sequence,      "host_sequence",      10e-6,  "the same, for each sequence"),
  row(host_launch,        "host_launch",        30e-6,  "starting one op outside a graph"),
  row(host_verify,        "host_verify",        2e-3,   "launching rejection sampling and setting up a draft"),
  row(host_pass,          "host_pass",          1e-3,   "preparing and launching a draft pass"),
  row(sync_step,          "sync_step",          0.3e-3, "host work between steps that the GPU waits for"),
  row(sync_sequence,      "sync_sequence",      3e-6,   "the same, for each sequence"),
  row(sync_verify,        "sync_verify",        0.3e-3, "the same, to learn what was accepted"),
  row(sync_lookup,        "sync_lookup",        2e-3,   "the same, around a lookup of earlier tokens"),
  row(sync_block,         "sync_block",         1e-3,   "the same, to set up a block of drafts"),
  row(front_request,      "front_request",      20e-3,  "a request's way to the scheduler, and its first token's way back"),
  row(front_token,        "front_token",        2e-6,   "tokenizing, for each prompt token"),
  row(draft_host,         "draft_host",         1,      "this host and build's factor on all its work for speculation"),
  row(expert_floor,       "expert_floor",       1,      "launch floor of routed experts, beyond other kernels'"),
  row(shared_experts,     "shared_experts",     1,      "share of the shared experts' time that routed ones do not hide"),
  row(imbalance,          "imbalance",          1,      "how far the busiest expert group is above the mean"),
  row(mixer_kernels,      "mixer_kernels",      1,      "sparse attention and recurrent states, beyond attention's factors"),
  row(verify_cache,       "verify_cache",       0.03,   "share of the cache that each drafted token reads again"),
  row(exchange_latency,   "exchange_latency",   1,      "floor of sending tokens to experts, beyond other collectives'"),
  row(exchange_bandwidth, "exchange_bandwidth", 1,      "the same, for its time a byte"),
  row(prompt_experts,     "prompt_experts",     1,      "arithmetic of experts on prompts, whose tokens crowd on a few of them"),
  row(verify_experts,     "verify_experts",     1,      "time to read the experts that drafts wake, since traces hold no rejected token"),
  row(host_chunk,         "host_chunk",         10e-6,  "sending one chunk of one sequence to its client"),
  row(sync_prefill,       "sync_prefill",       2e-3,   "host work that the GPU waits for in a step with prompts"),
  row(sync_pass,          "sync_pass",          0.1e-3, "the same, before a draft pass that the host starts"),
  row(sync_token,         "sync_token",         1e-6,   "the same, for each drafted token"),
  row(sync_groups,        "sync_groups",        0.2e-3, "the same, to wait for the slowest attention group, each time that they double"),
  row(sync_drafting,      "sync_drafting",      10e-6,  "the same, for each sequence that has a draft"),
  row(host_draft_layer,   "host_draft_layer",   100e-6, "starting one layer of a draft pass that is not captured whole"),
  row(front_backlog,      "front_backlog",      0.3,    "decoding steps that a request waits before the scheduler sees it"),
  row(front_stall,        "front_stall",        0.1,    "what a benchmark's first requests wait for a cold server"),
  row(handoff,            "handoff",            50e-3,  "handing a request from the prefill pool to the decode pool"),
  row(transfer,           "transfer",           1,      "time a byte of cache between the pools"),
  row(unoverlapped,       "unoverlapped",       1,      "share of scheduling that the GPU waits for when steps are not overlapped"),
  };
  // clang-format on
  return kTable;
}

Terms with_host_scaled(Terms terms, double factor) {
  for (const TermInfo& info : term_table()) {
    if (is_host_term(info.term)) terms[info.term] *= factor;
  }
  return terms;
}

}  // namespace speccast
