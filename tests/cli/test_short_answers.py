"""predict answers first, in a sentence, and fits a screen."""

import re

import pytest

SMALL = ["--model", "llama-3.1-8b", "--gpu", "h100", "--osl", 32]
LOADS = [
    [],
    ["--drafter", "eagle3", "--depth", 3],
    ["--drafter", "eagle3", "--prefill-tp", 1, "--concurrency", 4, "--max-tpot-ms", 50],
    ["--turns", 3, "--turn-isl", 100, "--concurrency", 2, "--requests", 12],
]


@pytest.mark.parametrize("load", LOADS)
def test_the_first_sentence_has_the_speed_and_the_rest_waits_for_verbose(speccast, load):
    words = ["predict", *SMALL, *load]
    done = speccast(*words)
    first = " ".join(done.stdout.split("\n\n")[0].split())
    speed = speccast.json(*words)["results"][0]["tok_s_user"]
    low, high = re.search(r"([\d.]+) to ([\d.]+)", first).groups()
    # The text has three or four digits.
    assert [float(low), float(high)] == pytest.approx([speed["lo"], speed["hi"]], rel=2e-3)
    assert len((done.stdout + done.stderr).splitlines()) <= 40
    assert "Next, " in done.stdout
    assert "A typical step" not in done.stdout
    assert "A typical step" in speccast(*words, "--verbose").stdout


def test_pools_and_sessions_are_told_of(speccast):
    def text(load):
        return " ".join(speccast("predict", *SMALL, *load).stdout.split())

    assert "The prefill pool has 1 GPU," in text(LOADS[2])
    assert "the cache serves" in text(LOADS[3])


def test_help_lists_each_input_once_under_its_subject(speccast):
    text = speccast("predict", "--help").stdout
    assert text.index("\nLoad:") < text.index("\n  --isl ") < text.index("\nLatency limits:")
    assert text.count("\n  --isl ") == text.count("\n  --max-seqs ") == 1


def test_json_says_whether_the_engine_would_start_the_server(speccast):
    # vLLM has had DSpark since 0.25.
    for version, starts in (("0.25.0", True), ("0.24.0", False)):
        words = ["predict", *SMALL, "--drafter", "dspark", "--engine-version", version]
        result = speccast.json(*words)["results"][0]
        assert result["server"]["can_start"] is starts


def test_a_short_answer_warns_only_of_what_can_change_the_decision(speccast):
    # 90% of drafts kept beat 1% beyond any uncertainty, and only the loser has a warning.
    words = ["compare", *SMALL, "drafter=none", "drafter=eagle3 assume_accept=0.9"]
    words.append("drafter=mtp assume_accept=0.01")
    untrained = "comes with no MTP layer"
    assert untrained not in speccast(*words).stderr
    for whole in ("--verbose", "--json"):
        assert untrained in speccast(*words, whole).stderr
    words[-2:] = ["drafter=eagle3 assume_accept=0.01", "drafter=mtp assume_accept=0.9"]
    assert untrained in speccast(*words).stderr


def test_overload_is_said_once(speccast):
    words = ["predict", *SMALL, "--rate", 5000, "--requests", 200]
    done = speccast(*words)
    assert done.stdout.startswith("OVERLOADED")
    assert "overloaded" not in done.stderr
    assert "overloaded" in speccast(*words, "--json").stderr


def test_a_workload_of_no_known_kind_is_warned_of(speccast):
    words = ["predict", *SMALL, "--drafter", "eagle3", "--head", "untried", "--workload"]
    assert "tau is a guess" in speccast(*words, "caht").stderr
    assert "tau is a guess" not in speccast(*words, "chat").stderr


def test_a_family_never_timed_says_so_and_is_less_sure(speccast):
    def asked(drafter):
        words = ["--drafter", drafter, "--depth", 3, "--assume-tau", 2]
        result = speccast.json("predict", *SMALL, *words)["results"][0]
        return result["step_ms"]["hi"] / result["step_ms"]["lo"], " ".join(result["warnings"])

    timed, warnings = asked("eagle3")
    assert "has been timed" not in warnings
    for family in ("dspark", "parallel", "suffix"):
        width, warnings = asked(family)
        assert f"no run of {family} has been timed" in warnings
        assert width > timed


def test_an_adaptive_depth_follows_acceptance_and_load_and_is_named(speccast):
    def asked(chance, users, *flags):
        words = ["predict", *SMALL, "--engine", "sglang", "--drafter", "eagle3"]
        words += ["--assume-accept", chance, "--concurrency", users, "--length-spread", 0.3]
        return [*words, *flags]

    def result(*words):
        return speccast.json(*asked(*words))["results"][0]

    on = ("--adaptive-depth", "on")
    # SGLang's rule: from depth 1 to 7, and at most 3 from a batch of 8.
    loads = ((0.05, 1), (0.99, 1), (0.99, 16))
    assert [result(*load, *on)["server"]["depth"] for load in loads] == [1, 7, 3]
    assert (
        result(0.05, 1, *on)["tpot_ms"]["value"] < result(0.05, 1, "--depth", 7)["tpot_ms"]["value"]
    )
    text = " ".join(speccast(*asked(0.05, 1, *on)).stdout.split())
    assert "at depth 1 (chosen for this batch)" in text


def test_validate_answers_first_and_shows_the_worst_of_many_runs(speccast):
    rows = [f"run-{i},llama-3.1-8b,h100,{100 + i},16,{70 if i == 42 else 7}" for i in range(60)]
    (speccast.folder / "many.csv").write_text("\n".join(["id,model,gpu,isl,osl,tpot_ms", *rows]))
    short = speccast("validate", "many.csv").stdout
    assert short.startswith("Against 60 measured runs, tpot_ms is ")
    assert short.count("\n") <= 40
    assert "run-42 " in short
    assert speccast("validate", "many.csv", "--verbose").stdout.count("run-") == 60
