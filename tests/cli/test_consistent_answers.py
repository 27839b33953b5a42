"""An answer's sentences agree with its tables, with other commands and with what was measured."""

import pytest

SMALL = ["--model", "llama-3.1-8b", "--isl", 200, "--osl", 40]
DRAFTS = [*SMALL, "--gpu", "h100", "--drafter", "eagle3", "--assume-tau", 2.5]


def said(done):
    return " ".join(done.stdout.split())


def runs_with(speccast, figures):
    """Runs that are so many times their predicted TPOT and TTFT, by concurrency."""
    rows = ["model,gpu,isl,osl,concurrency,tpot_ms,ttft_ms"]
    for users, (tpot, ttft) in figures.items():
        words = ["--model", "llama-3.1-8b", "--gpu", "h100", "--isl", 2000, "--osl", 200]
        found = speccast.json("predict", *words, "--concurrency", users)["results"][0]
        tpot, ttft = tpot * found["tpot_ms"]["value"], ttft * found["ttft_ms"]["value"]
        rows.append(f"llama-3.1-8b,h100,2000,200,{users},{tpot},{ttft}")
    return speccast.write("runs.csv", "\n".join(rows))


def test_a_run_that_the_fit_sets_aside_does_not_turn_its_finding(speccast):
    runs = runs_with(speccast, {1: (1, 1.3), 2: (1, 1.3), 4: (1, 1.3), 16: (1, 0.1)})
    text = said(speccast("calibrate", runs, "--out", "mine.json"))
    assert "the first token is 30% slower than expected" in text
    assert text.index("concurrency 4 ") < text.index("concurrency 16 ")


def test_calibrate_names_figures_that_it_still_misses(speccast):
    def findings(ttft):
        runs = runs_with(speccast, {1: (1, 1), 8: (1, ttft), 16: (1, 1)})
        return speccast.json("calibrate", runs, "--out", "mine.json")["findings"][0]

    assert "still misses 1 of 3 TTFTs" in findings(0.6)
    assert "still misses" not in findings(1)


@pytest.mark.parametrize("command", [["compare", "--depth", "0,2"], ["tax", "--depth", 2]])
def test_no_tau_explains_speeds_beyond_a_depths_reach(speccast, command):
    # Depth 2 gives 1 to 3 tokens in a step that is a little longer than a plain one.
    for speeds, explained in (("50,200", False), ("50,20", False), ("50,90", True)):
        text = said(speccast(*command, *DRAFTS, "--speeds", speeds))
        assert ("No tau explains" not in text) == explained


def test_a_measured_loss_comes_before_a_predicted_win(speccast):
    words = ["compare", *DRAFTS, "--depth", "0,2", "--speeds"]
    assert said(speccast(*words, "50,45")).startswith("As measured, depth 0 is the fastest")
    assert said(speccast(*words, "50,90")).startswith("Winner: depth 2")


def test_a_server_that_cannot_start_is_marked_and_cannot_win(speccast):
    words = [*SMALL, "--gpu", "mi300x,a100", "--engine", "trtllm"]
    compared = speccast.json("compare", *words)
    refused, real = (each["tok_s_user"]["value"] for each in compared["results"])
    assert refused > real
    assert compared["best"] == 1
    assert compared["results"][0]["chance_best"] == 0
    text = said(speccast("sweep", *words))
    assert text.startswith("The fastest is gpu a100")
    assert "1 of 2 (cannot be started)" in text


def test_a_sweep_leaves_out_every_row_that_it_marks(speccast):
    words = "sweep --model llama-3.1-8b --gpu h100 --max-seqs 10 --concurrency 8,16,64"
    text = said(speccast(*words.split()))
    assert text.startswith("The cheapest is concurrency 8,")
    assert "2 of 3 (users queue)" in text


def test_backing_names_the_model_that_it_speaks_of(speccast):
    text = said(speccast("sweep", "--model", "qwen3.5-35b-a3b,qwen3.5-27b", "--gpu", "b300"))
    assert "The least certain case (qwen3.5-" in text


def test_prompts_that_slow_links_hold_up_are_laid_to_the_links(speccast):
    words = "predict --model gemma-4-31b --tp 8 --concurrency 64 --osl 32 --length-spread 0.3"
    text = said(speccast(*words.split(), "--gpu", "l40s"))
    assert "of a prompt's time is communication" in text
    assert "Next, compare smaller replicas" in text
    assert "of a prompt's time" not in said(speccast(*words.split(), "--gpu", "h100"))


def test_a_search_that_nothing_fits_agrees_with_predict(speccast):
    words = ["--model", "kimi-k3", "--gpu", "h200", "--engine", "vllm"]
    alone = speccast.refusal("predict", *words, "--tp", 8)
    searched = speccast.refusal("recommend", *words, "--max-gpus", 12)
    needs = [int(text.split("it needs ")[1].split()[0]) for text in (alone, searched)]
    # The search starts from the smallest batch, whose workspace is a few GiB less.
    assert needs[1] == pytest.approx(needs[0], abs=5)
    assert all("try tp 16" in text for text in (alone, searched))
    assert "give tp for another size" in searched


def test_where_two_fleets_cost_the_same_the_speed_is_given_as_the_reason(speccast):
    words = [*DRAFTS, "--engine", "vllm", "--depth", "0,2", "--rate", 1, "--max-gpus", 1]
    text = said(speccast("recommend", *words, "--goal", "cheapest"))
    assert "Speculation pays: it costs the same, and users get" in text


def test_stages_are_offered_where_no_tp_fits(speccast):
    words = ["predict", "--model", "kimi-k3", "--gpu", "l40s", "--isl", 100, "--osl", 10]
    tp, _, _, pp = speccast.refusal(*words).split("try tp ")[1].split()
    speccast(*words, "--tp", tp, "--pp", pp)


def test_a_name_that_begins_with_what_was_typed_is_offered_first(speccast):
    assert "did you mean 'deepseek-v4-" in speccast.refusal("predict", "--model", "deepseek-v4")


def test_a_draft_that_can_never_pay_asks_for_no_measurement(speccast):
    words = "predict --model qwen3.5-2b --gpu h100 --drafter draft-model --head qwen3.5-27b"
    text = said(speccast(*words.split()))
    assert "cannot pay at this depth" in text
    assert "speccast probe" not in text


FLEET = ["recommend", "--model", "qwen3-32b", "--gpu", "h100", "--max-gpus", 32, "--rate", 20]
FLEET += ["--isl", 4000, "--osl", 300, "--max-tpot-ms", 30, "--max-ttft-ms", 1500]


def test_a_pick_near_its_capacity_comes_with_a_fleet_that_is_sure_of_its_first_token(speccast):
    answer = speccast.json(*FLEET)
    assert answer["pick"]["ttft_ms"]["hi"] > 1500 >= answer["cautious"]["ttft_ms"]["hi"]


def test_a_tie_on_price_is_not_called_a_loss(speccast):
    assert "pool saves no money: it costs the same" in said(speccast(*FLEET))


def test_the_next_run_is_not_one_that_was_just_given(speccast):
    rows = [
        f"qwen3-30b-a3b,h100,1,eagle3,2000,512,2.4,{run}" for run in ("1,2.6", "8,5.5", "32,11")
    ]
    header = "model,gpu,tp,drafter,isl,osl,tau,concurrency,tpot_ms"
    runs = speccast.write("runs.csv", "\n".join([header, *rows]))
    assert "is one stream" not in said(speccast("calibrate", runs, "--out", "own.json"))
