#include "sim/prices/offsets/spreads.h"

#include <initializer_list>

namespace speccast {
namespace {

/// Kernel tables fix a factor to some tens of percent, and a guess fixes a time to about double.
constexpr double kSharedFactor = 0.3, kSharedTime = 0.8;
/// About how far the routing law, with a router left out, is from the experts that a draft adds.
constexpr double kUntracedRouter = 0.2;

/// Of those widths, for each narrower scope.
double width_share(Scope scope) {
  switch (scope) {
    case Scope::campaign:
      return 0.03;
    case Scope::young:
      return 0.5;
    // These have so few offsets that their spreads stay near where they start.
    case Scope::stack:
    case Scope::kind:
    case Scope::layout:
    case Scope::launch:
    case Scope::model:
      return 0.375;
    default:
      return 0.25;
  }
}

bool in_group(Group group, Term term) {
  switch (group) {
    case Group::kernels:
      return is_kernel_term(term) && !is_modifier(term);
    case Group::overheads:
      return term == Term::floor || term == Term::small_ops || term == Term::link_latency;
    case Group::software:
      return in_group(Group::kernels, term) && term != Term::dense_memory &&
             term != Term::dense_compute;
    case Group::host:
      return is_host_term(term);
  }
  return false;
}

double shared_width(int direction) {
  if (direction >= kTermCount) {
    return Group{direction} == Group::host ? kSharedTime : kSharedFactor;
  }
  const Term term{direction};
  // Tokenizers are the same everywhere, and a loose term here would soak up errors of prefill.
  if (term == Term::front_token) return kSharedFactor;
  // These are shares whose size nobody knows, not factors near 1.
  if (term == Term::verify_attention || term == Term::verify_cache || term == Term::unoverlapped)
    return kSharedTime;
  return is_kernel_term(term) || is_modifier(term) ? kSharedFactor : kSharedTime;
}

/// Which terms a scope can plausibly move.
Spreads starting_spreads() {
  using enum Term;
  using enum Group;
  Spreads all{};
  const auto moves = [&](Scope scope, std::initializer_list<Group> groups,
                         std::initializer_list<Term> terms) {
    ByDirection& own = all[static_cast<int>(scope)];
    const auto open = [&](auto direction) {
      own[static_cast<int>(direction)] =
          width_share(scope) * shared_width(static_cast<int>(direction));
    };
    for (const Group group : groups) open(group);
    for (const Term term : terms) open(term);
  };
  for (int term = 0; term < kTermCount; ++term) {
    all[static_cast<int>(Scope::shared)][term] = shared_width(term);
    moves(Scope::engine, {}, {Term{term}});
  }
  moves(Scope::trend, {software, overheads}, {expert_compute, draft_host, front_request});
  moves(Scope::young, {software, overheads, host}, {});
  moves(Scope::stack, {kernels, software, overheads, host},
        {small_ops, dense_compute, expert_memory, expert_compute, decode_attention,
         prefill_attention, mixer_kernels, link_latency, link_bandwidth, host_launch, verify_cache,
         front_request, front_stall, prompt_experts});
  moves(Scope::chip, {kernels, overheads},
        {dense_memory, dense_compute, expert_memory, expert_compute, decode_attention,
         prefill_attention, link_latency, link_bandwidth});
  moves(Scope::gpu, {}, {link_latency, link_bandwidth, exchange_bandwidth, transfer});
  moves(Scope::format, {},
        {dense_memory, dense_compute, expert_memory, expert_compute, expert_floor});
  moves(Scope::kind, {overheads},
        {decode_attention, prefill_attention, mixer_kernels, verify_attention, verify_cache,
         host_launch});
  moves(Scope::drafter, {},
        {draft_kernels, draft_host, sync_verify, sync_pass, sync_token, sync_drafting});
  moves(Scope::layout, {overheads, host},
        {exchange_latency, exchange_bandwidth, expert_memory, expert_compute, imbalance});
  moves(Scope::launch, {software, overheads, host},
        {front_backlog, sync_prefill, sync_sequence, host_launch, front_request});
  moves(Scope::size, {}, {link_latency, link_bandwidth});
  moves(Scope::release, {software, overheads}, {});
  moves(Scope::variant, {software, overheads, host},
        {exchange_latency, expert_compute, draft_kernels, sync_verify, sync_pass, sync_lookup,
         sync_block, sync_drafting});
  moves(Scope::model, {software, overheads},
        {expert_memory, expert_compute, decode_attention, verify_attention, agreement, imbalance});
  all[static_cast<int>(Scope::model)][static_cast<int>(verify_experts)] = kUntracedRouter;
  moves(Scope::port, {software, overheads, host},
        {expert_memory, expert_compute, decode_attention, prefill_attention, host_launch,
         draft_host, front_request});
  moves(Scope::debut, {software, overheads, host}, {expert_compute});
  moves(Scope::setup, {kernels, software, overheads, host},
        {dense_memory, dense_compute, expert_memory, expert_compute, decode_attention,
         verify_attention, verify_cache, link_latency, link_bandwidth, exchange_bandwidth,
         draft_kernels, host_launch, host_sequence, sync_step, front_backlog, front_request});
  moves(Scope::build, {kernels, software, overheads, host},
        {dense_compute, expert_memory, expert_compute, decode_attention, link_latency,
         exchange_bandwidth, host_launch, sync_step, sync_sequence, sync_prefill, draft_host,
         draft_kernels, prefill_attention, front_backlog, handoff, unoverlapped, front_request,
         front_stall});
  moves(Scope::campaign, {kernels, host}, {front_request, front_stall});
  return all;
}

}  // namespace

std::string_view name_of(Scope scope) {
  constexpr std::array<std::string_view, kScopeCount> kNames{
      "shared", "trend", "young",   "engine", "stack",   "chip",  "gpu",
      "format", "kind",  "drafter", "layout", "launch",  "size",  "release",
      "model",  "port",  "debut",   "setup",  "variant", "build", "campaign"};
  return kNames[static_cast<int>(scope)];
}

std::string_view direction_name(int direction) {
  constexpr std::string_view kGroups[]{"kernels", "overheads", "software", "host"};
  return direction < kTermCount ? term_table()[direction].name : kGroups[direction - kTermCount];
}

const Terms& direction_terms(int direction) {
  static const auto all = [] {
    std::array<Terms, kDirectionCount> made{};
    for (int each = 0; each < kDirectionCount; ++each) {
      for (int term = 0; term < kTermCount; ++term) {
        const bool moved = each < kTermCount ? each == term : in_group(Group{each}, Term{term});
        made[each].values[term] = moved ? 1 : 0;
      }
    }
    return made;
  }();
  return all[direction];
}

const Spreads& weak_spreads() {
  static const Spreads spreads = starting_spreads();
  return spreads;
}

}  // namespace speccast
