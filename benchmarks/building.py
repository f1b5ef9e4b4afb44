"""The measured building, calibrated in four ways and scored on stretches of the run that no fit has seen.

Of every eight stretches of ten seconds, one is for development and one for the test. Both are left out.
"""

import argparse
import time
from dataclasses import replace

import numpy as np
import pandas as pd
from common import public

import luxfix

STRETCH_ROWS, HEIGHT_M = 50, 0.8
DEVELOPMENT, TEST = 1, 5
WAYS = "drive", "points", "table", "wheels"


def fitted(way, run, held):
    lamps = luxfix.read_lamps(public("building/lamps.csv"))
    if way == "points":
        return luxfix.fit(public("building/survey_50.csv"), lamps=lamps, height=HEIGHT_M)
    if way == "drive":
        return luxfix.fit(run[~held].drop(columns=["distance", "turn_deg"]), lamps=lamps, height=HEIGHT_M)
    log = run.drop(columns=["x", "y"] + ["distance", "turn_deg"] * (way == "table"))
    log.loc[held, list(lamps.channel_names)] = np.nan  # the wheels go on counting
    return luxfix.fit(log, lamps=lamps, height=HEIGHT_M)


def aligned(truth, found):
    """The truth, turned and shifted to lie on the fixes. The worst tenth of them has no say."""
    near = np.isfinite(found)
    for _ in range(5):
        centre = truth[near].mean()
        turn = np.exp(1j * np.angle(np.vdot(truth[near] - centre, found[near])))
        moved = (truth - centre) * turn + found[near].mean()
        near = abs(moved - found) <= np.nanquantile(abs(moved - found), 0.9)
    return moved


def score(locator, rows):
    """As `evaluate` locates them, learning from earlier rows."""
    fixes = luxfix.Tracker(locator).locate(replace(rows, extras=pd.DataFrame()))
    truth, found = (each.positions[:, :2] @ [1, 1j] for each in (rows, fixes))
    errors, ok = np.nan_to_num(abs(found - truth), nan=np.inf), fixes.status == "ok"
    dimmed = locator.locate(replace(rows, readings=0.7 * rows.readings))
    beyond = abs(dimmed.positions[:, :2] @ [1, 1j] - truth) > dimmed.radius95
    return {
        "median cm": 100 * np.median(errors),
        "aligned": 100 * np.median(np.nan_to_num(abs(found - aligned(truth, found)), nan=np.inf)),
        "expected": 100 * locator.model.median_error_m,
        "90% cm": 100 * np.sort(errors)[9 * len(errors) // 10],
        "radius cm": 100 * np.nanmedian(fixes.radius95),
        "ok %": 100 * ok.mean(),
        "misleading %": 100 * np.mean(ok & (errors > fixes.radius95)),
        "alone at 70% light": 100 * np.mean((dimmed.status == "ok") & beyond),
    }


def split(part):
    """The whole run, the rows that are left out of every fit, and those of this part as a survey."""
    run = pd.read_csv(public("building/drive.csv"))
    parts = run.index // STRETCH_ROWS % 8
    return run, parts.isin([DEVELOPMENT, TEST]), luxfix.read_survey(run[parts == part])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ways", nargs="*", metavar="WAY", help=f"of {', '.join(WAYS)}; by default all")
    parser.add_argument("--test", action="store_true", help="score the test stretches")
    options = parser.parse_args()
    run, held, rows = split(TEST if options.test else DEVELOPMENT)
    scores = {}
    for way in options.ways or WAYS:
        start = time.process_time()
        locator = fitted(way, run, held)
        scores[way] = {"fit s": time.process_time() - start} | score(locator, rows)
    print(pd.DataFrame(scores).T.to_string(float_format="{:.1f}".format))


if __name__ == "__main__":
    main()
