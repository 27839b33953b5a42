#include "sim/prices/step_pricer.h"

#include <gtest/gtest.h>

#include "sim/profile.h"

namespace speccast {
namespace {

TEST(StepPricer, TheFactorOnDraftedExpertsActsOnTheirShareOfThoseTouched) {
  const Profile& profile = shipped_profile();
  const Deployment deployment = deployment_on(
      profile, {{"model", "kimi-k2.6"}, {"tp", "4"}, {"drafter", "ngram"}, {"depth", "7"}});
  const StepPricer pricer(deployment, profile);
  Terms terms = profile.serving.terms(profile.serving.system_of(deployment));
  terms[Term::verify_experts] = 1;
  for (const int sequences : {1, 16, 128}) {
    const StepShape plain{.sequences = sequences, .context = 1000};
    const StepShape wide{.sequences = sequences, .depth = 7, .context = 1000};
    const double drafted =
        1 - pricer.parts(plain, terms).experts_touched / pricer.parts(wide, terms).experts_touched;
    const Terms slopes = pricer.slopes(pricer.plan(wide), terms);
    // Slopes are finite differences, in steps of 1e-4.
    EXPECT_NEAR(slopes[Term::verify_experts] / slopes[Term::expert_memory], drafted, 1e-3);
    EXPECT_EQ(pricer.slopes(pricer.plan(plain), terms)[Term::verify_experts], 0);
  }
}

}  // namespace
}  // namespace speccast
