#!/usr/bin/env python3
"""Rebuilds results/serving.md: ten fits, each scored on the runs that it did not see."""

import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean, median

from held_out import Outcome, Row, checks, fit, median_error, outcomes, verdict
from leave_out import data_folder, table, write_page
from public_runs import by_lot, serving_runs, set_aside, system_of, with_tau
from speculation_scores import speculation_table

SYSTEM_FOLDS, MODEL_FOLDS = 4, 3
SPLIT_DATE = "2026-04-01"
# These pairs are made of the same layers, so one would give the other away.
SAME_MODEL = {"glm-5.1": "glm-5", "nvidia/GLM-5.1-NVFP4": "glm-5"}
SAME_MODEL |= {"kimi-k2": "kimi-k2.5", "kimi-k2.6": "kimi-k2.5"}
HEADER = ["Runs", "Median error", "Aim", "", "Inside", "Median half-width"]

Test = Callable[[Row], bool]


def model_of(run: Row) -> str:
    return SAME_MODEL.get(run["model"], run["model"])


def alike(run: Row) -> str:
    """What is hidden together: a system of InferenceX, or a campaign of another lab."""
    if run["source"] in ("speculation", "depths"):
        return run["campaign"].removesuffix("-94")
    return system_of(run | {"model": model_of(run)})


def folds(runs: list[Row], name: Callable[[Row], str], count: int) -> list[Test]:
    """Deals the fleet's names first, so that each fold has its share of them."""
    fleet = {name(run) for run in runs if run["source"] == "fleet"}
    dealt = by_lot(fleet) + by_lot({name(run) for run in runs} - fleet)

    def holding(names: list[str]) -> Test:
        return lambda run: name(run) in names

    return [holding(dealt[fold::count]) for fold in range(count)]


def after_three(hidden: list[Row], base: Path) -> list[Outcome]:
    """Each campaign's lowest, middle and highest load are fitted, and its other runs predicted."""
    campaigns = defaultdict(list)
    for run in hidden:
        if run["source"] == "fleet":
            campaigns[run["campaign"]].append(run)
    found = []
    for runs in (each for each in campaigns.values() if len(each) >= 6):
        runs.sort(key=lambda run: int(run["concurrency"]))
        three = [runs[0], runs[len(runs) // 2], runs[-1]]
        try:
            profile = fit(three, base.with_name("three.json"), base)
        except RuntimeError as refusal:
            # Runs that are over 15 times off are taken for other units. Their campaign still counts.
            print(refusal, file=sys.stderr)
            profile = base
        found += outcomes([with_tau(run) for run in runs if run not in three], profile)
    return found


def blind(runs: list[Row], hide: Test, three: bool) -> tuple[list[Outcome], list[Outcome]]:
    hidden = [run for run in runs if hide(run)]
    with tempfile.TemporaryDirectory() as folder:
        profile = fit([run for run in runs if not hide(run)], Path(folder, "profile.json"))
        found = outcomes([with_tau(run) for run in hidden], profile)
        return found, after_three(hidden, profile) if three else []


def those(found: Sequence[Outcome], test: Test) -> list[Outcome]:
    return [each for each in found if test(each.run)]


def of(source: str) -> Test:
    return lambda run: run["source"] == source


def score(name: str, found: Sequence[Outcome], column: str, aim: float | None) -> list[object]:
    scored = checks(found, column)
    error = median_error(scored)
    judged = [f"{aim:.0%}", verdict(error <= aim)] if aim else ["", ""]
    inside = fmean(check.inside for check in scored)
    width = median(check.half_width for check in scored)
    return [name, len(scored), f"{error:.1%}", *judged, f"{inside:.0%}", f"{width:.0%}"]


def kind_of(run: Row) -> str:
    if run["prefill_tp"]:
        return "separate pools"
    if run["gpu"].startswith("mi"):
        return "AMD"
    return "plain" if run["drafter"] == "none" else "speculative"


def residuals(found: Sequence[Outcome], heading: str, name: Callable[[Row], object]) -> str:
    groups = defaultdict(list)
    for each in found:
        groups[name(each.run)].append(each)
    rows = []
    for key in sorted(groups, key=lambda key: f"{key!s:>5}"):
        tpot, ttft = checks(groups[key], "tpot_ms"), checks(groups[key], "ttft_ms")
        bias, inside = median(one.error for one in tpot), fmean(one.inside for one in tpot)
        errors = [f"{median_error(tpot):.0%}", f"{inside:.0%}", f"{median_error(ttft):.0%}"]
        rows.append([key, len(tpot), f"{bias:+.0%}", *errors])
    return table([heading, "Runs", "TPOT bias", "TPOT error", "Inside", "TTFT error"], rows)


def eight_gpus(found: Sequence[Outcome]) -> str:
    """What eight GPUs take off the TPOT of four, where a campaign ran both at one load."""
    same = ("campaign", "ep", "drafter", "depth", "isl", "osl", "concurrency")
    sizes: dict[tuple[str, ...], dict[str, Outcome]] = defaultdict(dict)
    for each in found:
        if kind_of(each.run) == "plain" and each.run["dp"] == "1" and "error" not in each.predicted:
            sizes[tuple(each.run[column] for column in same)][each.run["tp"]] = each
    savings = defaultdict(list)
    for pair in (each for each in sizes.values() if {"4", "8"} <= each.keys()):
        four, eight = pair["4"].check("tpot_ms"), pair["8"].check("tpot_ms")
        run = pair["4"].run
        key = (run["model"], 4 if int(run["concurrency"]) < 16 else 16)
        savings[key].append((1 - eight.measured / four.measured, 1 - eight.value / four.value))
    rows = [
        [model, "4 to 8" if load == 4 else "16 or more", len(pairs)]
        + [f"{median(column):.0%}" for column in zip(*pairs, strict=True)]
        for (model, load), pairs in sorted(savings.items())
    ]
    return table(["Model", "Streams", "Pairs", "Measured saving", "Ours"], rows)


def system_scores(fleet: list[Outcome]) -> list[list[object]]:
    kinds = defaultdict(list)
    for each in fleet:
        kinds[kind_of(each.run)].append(each)
    pools = kinds["separate pools"]
    return [
        score("A system: TPOT", fleet, "tpot_ms", 0.08),
        score("A system: throughput", fleet, "tok_s_total", 0.08),
        score("A system: TTFT", fleet, "ttft_ms", 0.25),
        *(score(f"A system, {kind}: TPOT", kinds[kind], "tpot_ms", 0.12) for kind in sorted(kinds)),
        score("A system, separate pools: throughput", pools, "tok_s_total", 0.12),
        score("A system, separate pools: TTFT", pools, "ttft_ms", 0.5),
    ]


def three_score(three: list[Outcome]) -> list[object]:
    return score("A system but for three runs of the campaign: TPOT", three, "tpot_ms", 0.04)


def set_aside_section(found: list[Outcome], three: list[Outcome]) -> str:
    systems = {system_of(each.run) for each in found}
    return f"""## The fifth that was set aside

{len(systems)} of InferenceX's systems were drawn by lot before this calibration was designed. They are predicted from one
fit on all other runs. Only their first scoring was blind: TPOT 11.0%, throughput 11.8% and TTFT 31%, with 82%, 80% and
70% inside. The tables score them again with today's method, whose later changes were chosen on the development runs, though
DeepSeek-V4-Pro on the MI355X prompted two. Two of the systems were in an earlier fit, whose terms this one inherits. One campaign is over 15 times slower than expected, so its
three runs are refused.

{table(["Left out", *HEADER], [*system_scores(found), three_score(three)])}

{residuals(found, "System", system_of)}"""


def page(
    aside: str,
    systems: list[Outcome],
    three: list[Outcome],
    models: list[Outcome],
    later: list[Outcome],
    cookbook: list[Outcome],
    cookbook_in_fold: list[Outcome],
) -> str:
    fleet = those(systems, of("fleet"))
    labs = those(systems, lambda run: run["source"] in ("speculation", "depths"))
    rows = [
        *system_scores(fleet),
        score("A whole model: TPOT", those(models, of("fleet")), "tpot_ms", 0.15),
        score("All from April 2026 on: TPOT", those(later, of("fleet")), "tpot_ms", 0.14),
        score("A campaign of another lab: throughput", labs, "tok_s_total", 0.1),
        score("The whole cookbook: TPOT", cookbook, "tpot_ms", None),
        score("The same, with a quarter of the systems too", cookbook_in_fold, "tpot_ms", None),
        three_score(three),
    ]
    refused = sum("error" in each.predicted for each in systems)
    return f"""# Serving: accuracy on runs left out

Simulated figures against other people's measurements: SemiAnalysis InferenceX (Apache-2.0; our use is
unofficial) on H100, H200, B200, B300, GB200, GB300, MI300X, MI325X and MI355X; SGLang's cookbook; 17
published campaigns with speculation; and GloriaXimingLu/inferencex-profiling.
`scripts/results/serving.py DATA` rebuilds this page.

Each fit starts from `--base hardware`, and a run's measured tau is given as `assume_tau`, which
leaves out the median request's slight lead over it. A system is every run of a
model on a GPU with an engine. The three runs are a campaign's lowest, middle and highest concurrency, and are not
scored. A half-width is the longer side of the 90% interval, which for a time is the slow side. The shipped profile is
fitted on all runs.

{aside}

## Development scores

**Every figure from here on is a development score.** Each run was left out of the fit that predicted it, but the
terms and the scopes of their offsets were chosen with these same runs in view. The systems above are in none of these
fits. Systems are hidden in {SYSTEM_FOLDS} folds and models in {MODEL_FOLDS}, so each fit lacks a further quarter or third of the runs.
Rows are of InferenceX unless they say otherwise.
{refused} of {len(systems)} runs were refused.

{table(["Left out", *HEADER], rows)}

### Speculation

The published campaigns, each left out and tau given. An error is the mean over
campaigns of each one's median.

{speculation_table(those(systems, of("speculation")))}

### Eight GPUs in place of four

The median share of TPOT saved, on NVIDIA without a drafter, with the system left out.

{eight_gpus(fleet)}

### Residuals

InferenceX, at the median, with each system left out. A negative bias is a prediction that is too fast.

{residuals(fleet, "Model", lambda run: run["model"])}

{residuals(fleet, "GPU", lambda run: run["gpu"])}

{residuals(fleet, "Engine", lambda run: run["engine"])}

{residuals(fleet, "Attention groups", lambda run: "several" if int(run["dp"] or 1) > 1 else "one")}

{residuals(fleet, "Concurrency from", lambda run: 4 ** ((int(run["concurrency"]).bit_length() - 1) // 2))}

{residuals(fleet, "Tokens in / out", lambda run: f"{float(run['isl']) / 1e3:.0f}k / {float(run['osl']) / 1e3:.0f}k")}
"""


def main() -> None:
    every = serving_runs(data_folder(__doc__))
    aside = set_aside(every)
    runs = [run for run in every if system_of(run) not in aside]
    first, *others = folds(runs, alike, SYSTEM_FOLDS)
    tests = [
        lambda run: first(run) or run["source"] == "cookbook",
        *others,
        *folds(runs, model_of, MODEL_FOLDS),
        # A run with no date may be a later one.
        lambda run: (run.get("date") or SPLIT_DATE) >= SPLIT_DATE,
    ]
    with ThreadPoolExecutor(2) as pool:
        final = pool.submit(blind, every, lambda run: system_of(run) in aside, True)
        cookbook = pool.submit(blind, runs, of("cookbook"), False)
        done = list(pool.map(lambda i: blind(runs, tests[i], i < SYSTEM_FOLDS), range(len(tests))))
    systems = [each for found, _ in done[:SYSTEM_FOLDS] for each in found]
    systems = those(systems, lambda run: run["source"] != "cookbook")
    three = [each for _, found in done[:SYSTEM_FOLDS] for each in found]
    models = [each for found, _ in done[SYSTEM_FOLDS:-1] for each in found]
    in_fold = those(done[0][0], of("cookbook"))
    held, held_three = final.result()
    section = set_aside_section(those(held, of("fleet")), held_three)
    later, alone = done[-1][0], cookbook.result()[0]
    write_page("serving.md", page(section, systems, three, models, later, alone, in_fold))


if __name__ == "__main__":
    main()
