#pragma once

#include <array>
#include <string_view>

// How far single runs lie from what their system's terms give, and how lopsided that is.
namespace speccast {

struct Belief;

/// A standard deviation, and how many residuals it has been learnt from.
struct Learnt {
  double value = 0, weight = 0;
  /// Pools it with `count` more residuals of that root mean square.
  void update(double deviation, double count);
};

/// The kinds of figure whose errors differ in size. A mean TTFT, unlike a median, takes in
/// whatever stalls a server's first requests.
enum class ErrorKind { stream_decode, batch_decode, stream_ttft, batch_ttft, mean_ttft };

inline constexpr std::array<std::string_view, 5> kErrorKindNames{
    "stream_decode", "batch_decode", "stream_ttft", "batch_ttft", "mean_ttft"};

constexpr bool is_ttft(ErrorKind kind) { return kind >= ErrorKind::stream_ttft; }

/// What makes a case harder or easier to simulate than others of its kind.
enum class Trait {
  pools,
  groups,
  drafts,
  load,
  full_cache,
  ungraphed,
  pooled_throughput,
  unrecorded,
  /// One stream's measured step, which is more exact than a speed. No prediction has this trait.
  counted
};

inline constexpr std::array<std::string_view, 9> kTraitNames{
    "pools",      "groups", "drafts", "load", "full_cache", "ungraphed", "pooled_throughput",
    "unrecorded", "counted"};

using Traits = std::array<double, kTraitNames.size()>;

/// Factors that take a deviation to where the fastest and the slowest 5% of real runs begin.
struct Tails {
  double faster = 1, slower = 1;
};

/// The tails of a case with no traits, and what each trait adds to the logarithm of either.
struct TailModel {
  Tails plain;
  Traits faster{}, slower{};

  Tails of(const Traits& traits) const;
};

struct ErrorModel {
  /// Deviations of the log residual of one run, with every offset fitted.
  std::array<Learnt, kErrorKindNames.size()> sizes{
      {{0.02, 4}, {0.05, 8}, {0.1, 8}, {0.2, 8}, {0.2, 8}}};
  /// What each trait adds to the logarithm of that size: for decoding, then for first tokens.
  std::array<Traits, 2> effects{};
  /// For decoding, then for first tokens; on a setup never run, then on one that was.
  std::array<std::array<TailModel, 2>, 2> tails{};

  double deviation(ErrorKind kind, const Traits& traits) const;
  /// Between those two, by the belief's nearness. They are of the surprises that other software
  /// brings, so the very build that was fitted has plain tails.
  Tails tails_of(ErrorKind kind, const Traits& traits, const Belief& belief) const;
};

}  // namespace speccast
