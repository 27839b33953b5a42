#include "calibrate/serving/unknowns.h"

#include <gtest/gtest.h>

#include "models/deployment.h"

namespace speccast {
namespace {

Batch batch_of(const char* model, const char* version) {
  Case inputs{{"model", model}, {"gpu", "h200"}, {"engine", "vllm"}};
  if (*version != 0) inputs.set("engine_version", version);
  return {describe_system(resolve_deployment(inputs)), "campaign", 1};
}

/// The prior variance of the last batch's launch floors, from the offsets of one scope.
double floor_variance(const std::vector<Batch>& batches, Scope scope) {
  const Unknowns unknowns(ServingModel{}, batches);
  double sum = 0;
  for (const auto& [index, loading] : unknowns.links().back()) {
    if (unknowns.all()[index].scope == scope) sum += loading[Term::floor] * loading[Term::floor];
  }
  return sum;
}

TEST(Unknowns, AnUndatedCampaignBesideDatedOnesKeepsABuildsQuirksToItself) {
  const Batch undated = batch_of("qwen3-8b", "");
  const std::vector<Batch> beside{batch_of("qwen3-8b", "0.20.0"), undated},
      apart{batch_of("qwen3-32b", "0.20.0"), undated};
  EXPECT_GT(floor_variance(apart, Scope::build), 0);
  EXPECT_NEAR(floor_variance(beside, Scope::campaign) - floor_variance(apart, Scope::campaign),
              floor_variance(apart, Scope::build), 1e-12);
}

TEST(Unknowns, AnUndatedBatchTakesItsDriftFromTheMiddleOfTheDatedOnes) {
  const std::vector<Batch> batches{batch_of("qwen3-8b", "0.11.0"), batch_of("qwen3-8b", "0.20.0"),
                                   batch_of("qwen3-8b", "0.24.0"), batch_of("qwen3-32b", "")};
  EXPECT_EQ(Unknowns(ServingModel{}, batches).day_of(3), batches[1].system.day);
  EXPECT_FALSE(middle_day(std::span(batches).last(1)));
}

}  // namespace
}  // namespace speccast
