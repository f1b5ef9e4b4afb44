"""What the benchmarks share: the public data, timing beside a peer, and one way to print scores."""

import sys
import timeit
from pathlib import Path

import luxfix

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def public(name):
    """The path of a public data file, which the project may not redistribute."""
    if not (DATA / name).exists():
        sys.exit(f"This needs the public data sets in {DATA}: see docs/benchmarks.md.")
    return DATA / name


def best_times(*calls, number=1, rounds=7):
    """The least seconds for each call. They take turns, so that a busy machine slows all alike."""
    times = [[timeit.timeit(call, number=number) / number for call in calls] for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]


def show(label, locator, test):
    """Print one line of scores, and return them."""
    scores = luxfix.evaluate(locator, test).scores
    lengths = {"median": scores.median_m, "p90": scores.p90_m, "mean": scores.mean_m}
    lengths["radius"] = scores.median_radius95_m
    text = "  ".join(f"{name} {100 * (metres or float('nan')):6.2f}" for name, metres in lengths.items())
    ok = 1 - (scores.no_fix + scores.degraded) / scores.rows
    print(f"{label:44} {text} cm  coverage {scores.coverage95:6.1%}  ok {ok:6.1%}", flush=True)
    return scores
