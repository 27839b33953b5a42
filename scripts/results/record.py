#!/usr/bin/env python3
"""Rebuilds results/record.md from results/record-runs.csv. It needs no data folder."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any

from held_out import (
    Outcome,
    Row,
    checks,
    coverage,
    fit,
    left_out,
    mean_error,
    outcomes,
    predictions,
    read,
    verdict,
)
from leave_out import ROOT, table, write_page

RUNS = read(ROOT / "results/record-runs.csv")
PROTOCOL = {"model": "kimi-k2.6", "tp": "4", "isl": "10000", "osl": "2048"}
EAGLE = {"drafter": "eagle3", "head": "kimi-eagle3.1", "workload": "tool-nothink-10k"}
VERSIONS = {"vllm": "0.24.0", "sglang": "0.5.14"}
PARTS = ("forward_ms", "verify_ms", "draft_ms", "communication_ms", "host_ms")


def predicted(profile: Path | str = "shipped", /, **inputs: object) -> dict[str, Any]:
    case = PROTOCOL | EAGLE | {key: str(each) for key, each in inputs.items()}
    return predictions([case | {"engine_version": VERSIONS[case.get("engine", "vllm")]}], profile)[
        0
    ]


def figure(metric: dict[str, float], digits: int) -> str:
    return f"{metric['value']:.{digits}f} ({metric['lo']:.{digits}f} to {metric['hi']:.{digits}f})"


def step(profile: Path | str = "shipped", /, **inputs: object) -> float:
    return float(predicted(profile, **inputs)["step_ms"]["value"])


def ngram_token(profile: Path | str = "shipped") -> float:
    five, eight = (step(profile, drafter="ngram", head="", depth=depth) for depth in (5, 8))
    return (eight - five) / 3


def within(claim: str, reported: float, ours: dict[str, float], digits: int) -> list[object]:
    agrees = ours["lo"] <= reported <= ours["hi"]
    return [claim, reported, figure(ours, digits), "agrees" if agrees else "**disagrees**"]


def near(claim: str, reported: float, ours: float, slack: float) -> list[object]:
    agrees = abs(ours - reported) <= slack
    word = f"agrees, within {slack}" if agrees else f"**disagrees** by more than {slack}"
    return [claim, reported, f"{ours:.2f}", word]


def claims() -> str:
    deepest, rerun = predicted(engine="sglang", depth=7), predicted(engine="sglang", depth=6)
    # A difference of two runs is given three times the 1% by which a step repeats, of one step.
    rows = [
        within("SGLang, depth 7: tok/s", 505.9, deepest["tok_s_user"], 1),
        within("SGLang, depth 7: tau", 5.51, deepest["tau"], 2),
        within("SGLang, depth 6, re-run: tok/s (not in the fit)", 511.6, rerun["tok_s_user"], 1),
        within(
            "The same for each GPU", 127.9, {k: v / 4 for k, v in rerun["tok_s_user"].items()}, 1
        ),
        within("The step with no speculation: ms", 6.6, predicted(depth=0)["step_ms"], 2),
        near("One more verified token, by n-gram: ms", 0.397, ngram_token(), 0.06),
        near(
            "SGLang's saving at depth 5: ms",
            2.1,
            step(depth=5) - step(depth=5, engine="sglang"),
            0.3,
        ),
    ]
    for depth, saved, slack in ((0, 0.09, 0.2), (5, 0.03, 0.35), (6, 0.14, 0.4)):
        ours = step(depth=depth) - step(depth=depth, tp=8)
        rows.append(near(f"Eight GPUs' saving at depth {depth}: ms", saved, ours, slack))
    return table(["Claim", "Reported", "Ours (90% interval)", "Verdict"], rows)


def score(name: str, found: list[Outcome], column: str, aim: float) -> list[object]:
    scored = checks(found, column)
    error = mean_error(scored)
    return [
        name,
        len(scored),
        f"{error:.2%}",
        f"{aim:.1%}",
        verdict(error <= aim),
        *coverage(scored),
    ]


def by_campaign(profile: Path) -> list[Outcome]:
    found: list[Outcome] = []
    for campaign in dict.fromkeys(run["campaign"] for run in RUNS):
        others = [run for run in RUNS if run["campaign"] != campaign]
        kinds = {(run["engine"], run["drafter"]) for run in others}
        own = left_out(RUNS, lambda run: run not in others, profile)  # noqa: B023
        found += [each for each in own if (each.run["engine"], each.run["drafter"]) in kinds]
    return found


def accuracy(profile: Path) -> str:
    def those(found: list[Outcome], test: Callable[[Row], bool]) -> list[Outcome]:
        return [each for each in found if test(each.run)]

    campaigns = by_campaign(profile)
    deep = left_out(RUNS, lambda run: int(run["depth"]) > 5, profile)
    deep = those(deep, lambda run: run["drafter"] == "eagle3")
    sglang = those(campaigns, lambda run: run["engine"] == "sglang")
    vllm = those(campaigns, lambda run: run["engine"] == "vllm")
    text = ("head", "workload")
    repeats = those(
        campaigns,
        lambda run: any(
            other["campaign"] != run["campaign"] and all(other[key] == run[key] for key in text)
            for other in RUNS
        ),
    )
    long = those(repeats, lambda run: run["isl"] == "10000")
    rows = [
        score("A campaign, SGLang: step", sglang, "step_ms", 0.015),
        score("A campaign, vLLM: step", vllm, "step_ms", 0.03),
        score("A campaign, head and workload seen, at 10k: tok/s", long, "tok_s_user", 0.025),
        score("A campaign, head and workload seen: tok/s", repeats, "tok_s_user", 0.045),
        score("EAGLE3 past depth 5: step", deep, "step_ms", 0.03),
        score("EAGLE3 past depth 5: tok/s", deep, "tok_s_user", 0.04),
    ]
    header = ["Left out", "Runs", "Mean error", "Aim", "", "Inside", "Median half-width", "Widest"]
    return table(header, rows)


def eight_gpus(profile: Path) -> str:
    rows = []
    for eight in left_out(RUNS, lambda run: run["tp"] == "8", profile):
        check = eight.check("step_ms")
        four = outcomes([eight.run | {"tp": "4"}], profile)[0].predicted
        parts = eight.predicted["parts"]
        rows.append(
            [
                eight.run["depth"],
                check.measured,
                figure(eight.predicted["step_ms"], 2),
                f"{check.error:+.1%}",
                verdict(abs(check.error) <= 0.08),
                f"{four['parts']['host_ms']:.2f} to {parts['host_ms']:.2f}",
                parts["bound"],
            ]
        )
    header = ["Depth", "Measured ms", "Predicted ms", "Error", "Within 8%"]
    return table([*header, "Exposed host ms, 4 to 8 GPUs", "Bound by"], rows)


def saving_by_load() -> str:
    loads = (1, 4, 16)
    steps = [[step(depth=0, tp=tp, concurrency=load) for tp in (4, 8)] for load in loads]
    return ", ".join(
        f"{1 - eight / four:.0%} at concurrency {load}"
        for load, (four, eight) in zip(loads, steps, strict=True)
    )


def reversal() -> tuple[str, str]:
    session = [run for run in RUNS if run["campaign"] == "verify_tax_session"]
    eagles = {run["workload"]: run for run in session if run["drafter"] == "eagle3"}
    rows, splits = [], []
    for run in session:
        if run["drafter"] != "dflash" or run["workload"] not in eagles:
            continue
        rival = eagles[run["workload"]]
        eagle, dflash, same_cache = predictions([rival, run, run | {"kv_dtype": rival["kv_dtype"]}])
        taus = [each["tau"]["value"] for each in (eagle, dflash)]
        speeds = [each["tok_s_user"]["value"] for each in (eagle, dflash)]
        rows.append(
            [
                f"{run['workload']}, {run['head']}",
                f"{rival['tau']} / {run['tau']}",
                f"{taus[0]:.2f} / {taus[1]:.2f}",
                f"{rival['tok_s_user']} / {run['tok_s_user']}",
                f"{speeds[0]:.1f} / {speeds[1]:.1f}",
                "reversed" if taus[1] > taus[0] and speeds[1] < speeds[0] else "**not reversed**",
            ]
        )
        split = {part: same_cache["parts"][part] - eagle["parts"][part] for part in PARTS}
        splits.append(
            split | {"cache": dflash["step_ms"]["value"] - same_cache["step_ms"]["value"]}
        )
    causes = {
        "Verify tax: five more tokens, with their collectives": ("verify_ms", "communication_ms"),
        "Draft: one pass of five layers, against three of one": ("draft_ms",),
        "Cache type: bf16 against FP8, at these short contexts": ("cache", "forward_ms"),
        "Host time that the GPUs wait for": ("host_ms",),
    }
    means = {
        cause: fmean(sum(split[key] for key in keys) for split in splits)
        for cause, keys in causes.items()
    }
    total = sum(means.values())
    shares = [[cause, f"{ms:+.2f}", f"{ms / total:.0%}"] for cause, ms in means.items()]
    header = ["Workload, DFlash head", "Measured tau", "Ours", "Measured tok/s", "Ours", "Ours is"]
    return table(header, rows), table(
        ["Cause", "ms", "Share"], [*shares, ["All", f"{total:+.2f}", ""]]
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        profile = Path(folder, "profile.json")
        scores, eight = accuracy(profile), eight_gpus(profile)
        alone = ngram_token(fit(RUNS, profile))
    pairs, split = reversal()
    write_page(
        "record.md",
        f"""# The Kimi-K2.6 record

Kimi-K2.6 in NVFP4 on four and eight B200s, one stream. Every measured figure here and in
[record-runs.csv](record-runs.csv) is from Brainsless Research Lab's report BRL-2026-11, "A Measured
Decomposition of the Trillion-Parameter Serving Step". Ours are simulated.
`scripts/results/record.py` rebuilds this page from that table, after `scripts/run`.

## The report's claims

With the shipped profile, which was fitted on these runs: agreement here is a fit. vLLM unless said.
A difference of two runs is judged to about 3% of a step, and the n-gram figure to its own 0.06 ms.

{claims()}

Fitted to the record alone, the n-gram token takes {alone:.2f} ms. The shipped fit's other runs make a verify
cheaper, and one pair of runs does not outweigh them.

## Accuracy on runs left out

Each fit starts from `--base hardware` and sees only the other rows of record-runs.csv. A campaign's
runs count where their engine and drafter occur in another campaign. A half-width is the longer side of a
90% interval. These are development scores: the terms were chosen with all these runs in view.

{scores}

## Eight GPUs, from four

Fitted on the four-GPU runs alone. No term knows the number of GPUs.

{eight}

**Hypothesis.** Without speculation most of a step is launch floors and projections that every rank
repeats, so there is little to halve; we still expect more from eight GPUs than was seen. From depth 5
vLLM's host takes longer to prepare the draft passes than the GPUs take to run the step, so faster
GPUs only wait longer. The runs agree with this but do not prove it: a short prompt should then save
nothing, and it saved 0.11 ms in one campaign and 0.51 ms in another.

**It is a result for one stream.** One token wakes 8 experts a layer, and a few streams wake several
times as many, whose weights eight GPUs do read twice as fast. With no drafter the shipped profile has
them save {saving_by_load()}. InferenceX's runs, which
start at four streams, [show such savings](serving.md#eight-gpus-in-place-of-four) on vLLM and SGLang alike.

**The run that would test it:** SGLang at depth 5 on eight B200s. It captures all draft passes as one
graph, so we predict {step(engine="sglang", depth=5, tp=8):.1f} ms against the 10.11 measured on four. If its step does not fall, the
cause is in the GPUs or the link. A GPU trace of one vLLM step at depth 7 would show the gaps directly.

## The reversal: DFlash guesses better and is slower

EAGLE3 at depth 3, then DFlash at depth 8, with the shipped profile (a fit).

{pairs}

DFlash's longer step, as the mean over those pairs:

{split}

So the verify tax is only part of the reversal. The host's share is what is left once kernels are
priced, and rests on these runs alone, which counted no steps. Anything else that DFlash costs, such
as a slower attention kernel for its cache type or a larger head than we assume, is counted there.
""",
    )


if __name__ == "__main__":
    main()
