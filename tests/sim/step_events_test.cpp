#include "sim/prices/step_events.h"

#include <gtest/gtest.h>

namespace speccast {
namespace {

/// Times are whole seconds, so far apart that the host's 6% of jitter changes no order of events,
/// and its mean is the nominal speed.
StepCost eagle_step(double target_gpu) {
  return {{{1, target_gpu, 2, 100, 10}, {3, 1, 0.5, 10, 1}}, Launch::graph, 1, Family::eagle3};
}

Terms idle_host() {
  Terms terms;
  terms[Term::draft_host] = 1;
  return terms;
}

double seconds(const StepCost& cost, Engine engine, const Terms& terms) {
  return play_step(cost, rules_of(engine), terms).seconds;
}

TEST(StepEvents, HiddenHostWorkCostsNothingAndSyncAllOfItself) {
  Terms terms = idle_host();
  terms[Term::host_pass] = terms[Term::host_step] = terms[Term::host_verify] = 1;
  EXPECT_NEAR(seconds(eagle_step(20), Engine::vllm, terms), 20 + 2 + 3 * 1.5, 1e-9);
  terms[Term::sync_step] = 4;
  EXPECT_NEAR(seconds(eagle_step(20), Engine::vllm, terms), 4 + 26.5, 1e-9);
}

TEST(StepEvents, AHostBoundStepGainsNothingFromAFasterGpu) {
  Terms terms = idle_host();
  terms[Term::host_pass] = 20;
  // The last draft pass starts at 60, and takes 1.5.
  EXPECT_NEAR(seconds(eagle_step(10), Engine::vllm, terms), 61.5, 1e-9);
  EXPECT_NEAR(seconds(eagle_step(5), Engine::vllm, terms), 61.5, 1e-9);
  // One graph for all draft passes is launched once.
  EXPECT_NEAR(seconds(eagle_step(10), Engine::sglang, terms), 20 + 3 * 1.5, 1e-9);
}

TEST(StepEvents, TheGpuWaitsOnlyBeforeDraftPassesThatTheHostStarts) {
  Terms terms = idle_host();
  terms[Term::sync_pass] = 7;
  EXPECT_NEAR(seconds(eagle_step(10), Engine::vllm, terms), 16.5 + 3 * 7, 1e-9);
  EXPECT_NEAR(seconds(eagle_step(10), Engine::sglang, terms), 16.5 + 7, 1e-9);
}

TEST(StepEvents, ADrafterThatIsNotCapturedWholeIsStartedLayerByLayer) {
  Terms terms = idle_host();
  terms[Term::host_draft_layer] = 20;
  EXPECT_NEAR(seconds(eagle_step(10), Engine::vllm, terms), 3 * 20, 1e-9);
  EXPECT_NEAR(seconds(eagle_step(10), Engine::sglang, terms), 10 + 2 + 3 * 1.5, 1e-9);
}

TEST(StepEvents, OutsideAGraphAPassLastsAsLongAsItsLaunches) {
  Terms terms = idle_host();
  terms[Term::host_launch] = 1;
  StepCost cost{{{1, 10, 2, 100, 10}}, Launch::graph, 1};
  EXPECT_NEAR(seconds(cost, Engine::vllm, terms), 12, 1e-9);
  cost.launch = Launch::piecewise;
  EXPECT_NEAR(seconds(cost, Engine::vllm, terms), 4 * 10, 1e-9);
  cost.launch = Launch::eager;
  EXPECT_NEAR(seconds(cost, Engine::vllm, terms), 100, 1e-9);
}

}  // namespace
}  // namespace speccast
