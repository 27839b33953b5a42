#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "calibrate/calibrate.h"
#include "io/error.h"
#include "io/files.h"

// A user's runs on top of the shipped profile.
namespace speccast {
namespace {

const Case kMine{{"model", "qwen3-32b"}, {"gpu", "h100"}, {"tp", "2"},
                 {"isl", "300"},         {"osl", "60"},   {"length_spread", "0.2"}};
const Case kOther{{"model", "kimi-k2.6"}, {"gpu", "b200"}, {"tp", "4"}, {"osl", "60"}};

Case mine(int concurrency) { return Case(kMine).set("concurrency", concurrency); }

double tpot(const Case& inputs, const Profile& profile) {
  return predict(inputs, profile)[Metric::tpot_ms].value;
}

Evidence runs_slower_by(double factor, std::initializer_list<int> loads) {
  Evidence evidence;
  for (const int load : loads) {
    evidence.runs.push_back(
        {.inputs = mine(load), .tpot_ms = factor * tpot(mine(load), shipped_profile())});
  }
  return evidence;
}

TEST(OwnRuns, ASlowNodeMovesItsOwnSetupAloneAndIsNamed) {
  const Calibration fit = calibrate(runs_slower_by(3.5, {1, 4, 16}), shipped_profile());
  EXPECT_NEAR(tpot(mine(8), fit.profile) / tpot(mine(8), shipped_profile()), 3.5, 0.3);
  EXPECT_NEAR(tpot(kOther, fit.profile) / tpot(kOther, shipped_profile()), 1, 0.01);
  EXPECT_THAT(fit.report.findings, testing::ElementsAre(testing::HasSubstr("slow node")));
}

TEST(OwnRuns, ASlowNodeDoesNotPassForAModelThatIsSlowOnEveryGpu) {
  const Case unseen = Case(kMine).update(
      {{"model", "deepseek-v4-flash"}, {"engine", "vllm"}, {"gpu", "h200"}, {"tp", "4"}});
  const Case elsewhere = Case(unseen).set("gpu", "b200");
  for (const double factor : {2.0, 4.0}) {
    Evidence evidence;
    for (const int load : {1, 8, 64}) {
      const Case inputs = Case(unseen).set("concurrency", load).set("requests", 2 * load);
      evidence.runs.push_back(
          {.inputs = inputs, .tpot_ms = factor * tpot(inputs, shipped_profile())});
    }
    const Profile profile = calibrate(evidence, shipped_profile()).profile;
    // A loaded run's own error has a deviation of about 4%.
    EXPECT_NEAR(tpot(evidence.runs[1].inputs, profile) / *evidence.runs[1].tpot_ms, 1, 0.08);
    EXPECT_NEAR(tpot(elsewhere, profile) / tpot(elsewhere, shipped_profile()), 1, 0.02) << factor;
  }
}

// The median request of a deep draft is a few percent faster than the run's tau says. A fit that
// forgot so would lay that to the step, and a prediction would then count it twice.
TEST(OwnRuns, ThatAgreeWithThePredictionLeaveItWhereItWas) {
  const Case drafted{{"model", "qwen3-8b"}, {"gpu", "h100"},       {"tp", "1"},
                     {"engine", "sglang"},  {"drafter", "dflash"}, {"depth", "15"},
                     {"workload", "gsm8k"}, {"osl", "400"},        {"requests", "200"}};
  const Case adaptive{{"adaptive_depth", "on"}, {"concurrency", "16"}, {"depth", "7"}};
  for (const Case& changes :
       {Case{}, Case{{"concurrency", "8"}}, Case{{"workload", "chat=1+math=2"}},
        Case(adaptive).set("drafter", "eagle3"),
        Case(adaptive).set("drafter", "dspark").set("concurrency", 64)}) {
    const Case inputs = Case(drafted).update(changes);
    const Prediction before = predict(inputs, shipped_profile());
    Evidence evidence;
    evidence.runs.push_back({.inputs = inputs,
                             .tpot_ms = before[Metric::tpot_ms].value,
                             .tau = before[Metric::tau].value});
    const Profile profile = calibrate(evidence, shipped_profile()).profile;
    EXPECT_NEAR(tpot(inputs, profile) / before[Metric::tpot_ms].value, 1, 0.01)
        << testing::PrintToString(changes.values());
  }
}

TEST(OwnRuns, FiguresThatCannotBeUsedAsGivenAreNamed) {
  const Case drafted = mine(4).update({{"engine", "sglang"}, {"drafter", "eagle3"}});
  const auto notes_on = [](const speccast::Run& run) {
    Evidence evidence;
    evidence.runs.push_back(run);
    return testing::PrintToString(calibrate(evidence, shipped_profile()).report.notes);
  };
  using testing::HasSubstr;
  EXPECT_THAT(
      notes_on({.inputs = Case(drafted).set("adaptive_depth", "on"), .tpot_ms = 8, .tau = 2.5}),
      HasSubstr("but not acceptance"));
  EXPECT_THAT(notes_on({.inputs = drafted, .tpot_ms = 8, .step_ms = 15, .tau = 2.5}),
              HasSubstr("step_ms well below"));
  EXPECT_THAT(notes_on({.inputs = drafted, .tpot_ms = 8, .step_ms = 19, .tau = 2.5}),
              testing::Not(testing::AnyOf(HasSubstr("well below"), HasSubstr("not acceptance"))));
}

TEST(OwnRuns, TheirOrderMakesNoDifferenceAndOneDoesNotOutvoteSix) {
  const Evidence good = runs_slower_by(1.2, {1, 2, 4, 8, 12, 16}), odd = runs_slower_by(3.6, {8});
  Evidence both = odd;
  both.runs.insert(both.runs.end(), good.runs.begin(), good.runs.end());
  const std::string file = testing::TempDir() + "speccast-own-runs.json";
  save_profile(calibrate(good, shipped_profile()).profile, file);
  const Profile in_turn = calibrate(odd, load_profile(file)).profile;
  EXPECT_EQ(in_turn.serving.to_json()["own"],
            calibrate(both, shipped_profile()).profile.serving.to_json()["own"]);
  EXPECT_NEAR(tpot(mine(8), in_turn) / *good.runs[3].tpot_ms, 1, 0.03);
}

TEST(OwnRuns, OnABaseThatWasRefittedSinceAreWarnedOfUntilTheyAreFittedAgain) {
  const Evidence runs = runs_slower_by(1.1, {1, 4});
  const std::string file = testing::TempDir() + "speccast-earlier-base.json";
  const auto warnings = [&] { return predict(mine(1), load_profile(file)).warnings; };
  const auto stale = testing::Contains(testing::HasSubstr("an earlier built-in calibration"));
  save_profile(calibrate(runs, shipped_profile()).profile, file);
  EXPECT_THAT(warnings(), testing::Not(stale));
  auto json = nlohmann::json::parse(read_file(file));
  json["base_checksum"] = "00000000";
  write_file(file, json.dump());
  save_profile(load_profile(file), file);
  EXPECT_THAT(warnings(), stale);
  save_profile(calibrate(runs, load_profile(file)).profile, file);
  EXPECT_THAT(warnings(), testing::Not(stale));
}

TEST(OwnRuns, AProfileHoldsOnlyThemAndWhatTheyMoved) {
  const Profile fitted = calibrate(runs_slower_by(1.1, {1, 4, 16}), shipped_profile()).profile;
  const std::string file = testing::TempDir() + "speccast-small-profile.json";
  save_profile(fitted, file);
  EXPECT_LT(read_file(file).size(), 20'000U);
  const Estimate was = predict(mine(8), fitted)[Metric::tpot_ms];
  write_file(file, nlohmann::json::parse(read_file(file)).dump(1));  // With sorted keys.
  const Profile opened = load_profile(file);
  EXPECT_EQ(opened.kept.size(), 3U);
  EXPECT_EQ(opened.runs, fitted.runs);
  EXPECT_DOUBLE_EQ(predict(mine(8), opened)[Metric::tpot_ms].value, was.value);
  EXPECT_DOUBLE_EQ(predict(mine(8), opened)[Metric::tpot_ms].hi, was.hi);
  const Estimate before = predict(mine(8), shipped_profile())[Metric::tpot_ms];
  EXPECT_LT(was.hi / was.lo, before.hi / before.lo);
}

TEST(OwnRuns, ManyKeptRunsDoNotExcuseAWrongFile) {
  Evidence many;
  for (int i = 0; i < 50; ++i) {
    many.runs.push_back({.inputs = Case(mine(1)).set("osl", 4 + i), .tpot_ms = 14});
  }
  const Profile profile = calibrate(many, shipped_profile()).profile;
  Evidence in_seconds;
  in_seconds.runs.push_back({.inputs = mine(2), .tpot_ms = 0.014});
  EXPECT_THROW(calibrate(in_seconds, profile), InputError);
}

TEST(OwnRuns, OneThatIsPassedOverTeachesNoAcceptance) {
  Evidence evidence;
  for (int i = 0; i < 50; ++i)
    evidence.runs.push_back({.inputs = Case(mine(1)).set("osl", 4 + i), .tpot_ms = 14});
  const Case drafted = mine(1).update({{"drafter", "eagle3"}, {"depth", "3"}});
  evidence.runs.push_back({.inputs = drafted, .tpot_ms = 0.004, .tau = 3.9});
  const Calibration fit = calibrate(evidence, shipped_profile());
  EXPECT_EQ(fit.runs_used, 50);
  EXPECT_EQ(fit.profile.acceptance.to_json(), shipped_profile().acceptance.to_json());
}

TEST(OwnRuns, OnlyOtherSoftwareThanTheirsGetsTheTailsOfOtherBuilds) {
  const auto dated = [](const char* date) { return mine(1).set("date", date); };
  Evidence evidence = runs_slower_by(1.1, {1});
  evidence.runs[0].inputs = dated("2026-03-01");
  const Profile fitted = calibrate(evidence, shipped_profile()).profile;
  Profile stretched = fitted;
  stretched.serving.variation.errors.tails[0][1].plain.slower *= 3;
  const auto slow_end = [&](const char* date, const Profile& profile) {
    return predict(dated(date), profile)[Metric::step_ms].hi;
  };
  EXPECT_EQ(slow_end("2026-03-01", stretched), slow_end("2026-03-01", fitted));
  EXPECT_GT(slow_end("2026-05-01", stretched), 1.1 * slow_end("2026-05-01", fitted));
}

TEST(OwnRuns, WhatTheyDoNotTouchStaysAsUncertain) {
  const Case unseen = mine(1).set("gpu", "l40s");
  Evidence evidence;
  evidence.runs.push_back({.inputs = unseen, .tpot_ms = tpot(unseen, shipped_profile())});
  const auto variance = [&](const Profile& profile) {
    const System system = profile.serving.system_of(deployment_on(profile, unseen));
    // One server hands nothing to another pool.
    return profile.serving.belief(system).variance(unit_slope(Term::handoff));
  };
  EXPECT_NEAR(
      variance(calibrate(evidence, shipped_profile()).profile) / variance(shipped_profile()), 1,
      0.02);
}

TEST(OwnRuns, TheNextRunIsOneThatTheServerHolds) {
  // One H100 has about 10 GiB left beside these weights: some 20 requests of 2,000 tokens.
  const Case tight = mine(8).update({{"tp", "1"}, {"isl", "2000"}, {"requests", "16"}});
  Evidence evidence;
  evidence.runs.push_back({.inputs = tight, .tpot_ms = tpot(tight, shipped_profile())});
  EXPECT_THAT(calibrate(evidence, shipped_profile()).report.next_run,
              testing::HasSubstr("is one stream"));
}

TEST(OwnRuns, TheirReleaseBecomesTheDefault) {
  Evidence evidence = runs_slower_by(1.1, {1});
  evidence.runs[0].inputs.set("engine_version", "0.18.0");
  const Profile profile = calibrate(evidence, shipped_profile()).profile;
  EXPECT_EQ(predict(mine(1), profile).inputs.text("engine_version"), "0.18.0");
}

TEST(OwnRuns, AHostThatBindsIsFoundThoughTheBaseHidIt) {
  const auto eagle = [](int depth) {
    return Case(kMine)
        .update(
            {{"model", "llama-3.1-8b"}, {"tp", "1"}, {"drafter", "eagle3"}, {"assume_tau", "1.8"}})
        .set("depth", depth);
  };
  const auto slow_host = [&](int depth) {
    return predict(eagle(depth), shipped_profile(), {.host_scale = 3})[Metric::step_ms].value;
  };
  Evidence evidence;
  for (const int depth : {1, 3, 5})
    evidence.runs.push_back({.inputs = eagle(depth), .step_ms = slow_host(depth)});
  const Profile profile = calibrate(evidence, shipped_profile()).profile;
  EXPECT_NEAR(predict(eagle(4), profile)[Metric::step_ms].value / slow_host(4), 1, 0.05);
}

}  // namespace
}  // namespace speccast
