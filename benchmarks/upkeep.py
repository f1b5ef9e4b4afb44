"""`health` and `update` over years of simulated service, and on the measured sites: docs/health.md.

python benchmarks/upkeep.py [years] [alarms] [measured] [channels] [photodiodes]
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from common import public
from trust_sites import draw_site, served_points, solve_coarsely

import luxfix

ROWS, WEEKS = 300, 156


def unlabelled(survey):
    return pd.DataFrame(survey.readings, columns=survey.lamp_names)


def score(locator, test):
    fixes = locator.locate(test)
    misses, ok = (fixes.positions - test.positions)[:, : locator.dims], fixes.status == "ok"
    errors = np.nan_to_num(np.linalg.norm(misses, axis=1), nan=np.inf)
    misleading = np.mean(ok & (errors > fixes.radius95))
    return f"{100 * np.median(errors):5.2f} cm, ok {ok.mean():4.0%}, misleading {misleading:4.1%}"


def in_service(seed):
    """A site of the trust benchmark, its twin, and a function that gives a new log under some gains."""
    site, rng = draw_site(seed), np.random.default_rng(seed)
    channel = solve_coarsely(site.built)

    def log(gains=1.0):
        positions = served_points(site.built, ROWS, rng)
        return site.read(channel.power(positions) * gains, rng, positions)

    return site, luxfix.fit(site.survey, **site.given), log


def years(seeds=(301, 302)):
    """Lamps age by 3 to 12% a year and are replaced. Dust takes 0.4% a week until the yearly cleaning."""
    for seed in seeds:
        site, first, log = in_service(seed)
        rng, count, locator, refused = np.random.default_rng(seed), len(first.lamp_names), first, 0
        lamps, rates = np.ones(count), rng.uniform(0.03, 0.12, count) / 52
        print(f"{site.description}\n  at first {score(first, site.read(site.light, rng))}", flush=True)
        for week in range(1, WEEKS + 1):
            lamps = np.where(rng.random(count) < 1 / 150, rng.uniform(0.95, 1.1, count), lamps * (1 - rates))
            gains = lamps * 0.996 ** ((week - 1) % 52)
            try:
                locator = luxfix.update(locator, unlabelled(log(gains)))
            except luxfix.InputError:
                refused += 1
            if week % 52 == 0:
                test = site.read(site.light * gains, rng)
                creep = np.abs(locator.model.site.optics.positions - first.model.site.optics.positions).max()
                print(
                    f"  week {week:3} {score(locator, test)}; lamps crept "
                    f"{100 * creep:.1f} cm; {refused} refused; "
                    f"never updated {score(first, test)}",
                    flush=True,
                )


def alarms(seeds=range(330, 345), logs=2):
    """What `health` says of unchanged sites."""
    statuses = []
    for seed in seeds:
        site, locator, log = in_service(seed)
        for health in (luxfix.health(locator, unlabelled(log())) for _ in range(logs)):
            statuses.append(health.status)
            if health.status != "ok":
                notes = [
                    f"{name} {lamp.note or lamp.state}" for name, lamp in health.lamps.items() if lamp.changed
                ]
                print(
                    f"  {seed} {site.description}: {health.verdict()}", *health.warnings, *notes, flush=True
                )
    print("Unchanged simulated sites:", pd.Series(statuses).value_counts().to_dict())


def measured(logs=10):
    """Measured rows, as they are and with each lamp at 70 to 100% and one dead."""
    for name, survey, floor in (
        ("dense", "survey_16", 0),
        ("lobby", "survey_16", 15),
        ("lobby", "survey_200", 15),
    ):
        locator = luxfix.fit(public(f"{name}/{survey}.csv"), lamps=public(f"{name}/lamps.csv"))
        rows, rng = (
            luxfix.read_survey(public(f"{name}/test.csv"), locator.lamp_names),
            np.random.default_rng(5),
        )
        false_alarms, misses = 0, []
        for turn in range(logs):
            chosen = rng.permutation(len(rows)) < ROWS
            gains = rng.uniform(0.7, 1, len(rows.lamp_names)) * (np.arange(len(rows.lamp_names)) != turn)
            aged = replace(rows, readings=np.maximum(rows.readings * gains, floor))
            false_alarms += luxfix.health(locator, unlabelled(rows.take(chosen))).status != "ok"
            lamps = luxfix.health(locator, unlabelled(aged.take(chosen))).lamps
            misses += [np.array([lamps[lamp].gain for lamp in rows.lamp_names], float) - gains]
            if turn < 2:
                updated = luxfix.update(locator, unlabelled(aged.take(chosen)))
                print(
                    f"  before {score(locator, rows.take(~chosen))}; updated "
                    f"{score(updated, aged.take(~chosen))}"
                )
        misses = np.abs(misses)
        print(
            f"{name}/{survey}: {false_alarms} false alarms in {logs}; gains within 3%: "
            f"{np.mean(misses <= 0.03):.0%}, "
            f"worst {np.nanmax(misses):.1%}, unseen {np.isnan(misses).mean():.0%}",
            flush=True,
        )


def changes_in(health):
    parts = health.lamps | health.receiver.photodiodes
    changed = [f"{name} {part.state} {part.gain or 0:.2f}" for name, part in parts.items() if part.changed]
    return health.inconclusive or ", ".join(changed) or health.verdict()


def tried(label, locator, log, test):
    print(f"  {label}: {changes_in(luxfix.health(locator, unlabelled(log)))}", end="; ")
    try:
        print(f"updated {score(luxfix.update(locator, unlabelled(log)), test)}", flush=True)
    except luxfix.InputError as refusal:
        print(refusal, flush=True)


def channels():
    """Measured lamps, changed one by one and then summed four to a channel."""
    table = luxfix.read_lamps(public("dense/nine_channels/lamps.csv"))
    locator = luxfix.fit(public("dense/nine_channels/survey_50.csv"), lamps=table)
    lamps = luxfix.read_survey(public("dense/test.csv"), table.names)
    logged, sums = np.arange(len(lamps)) < ROWS, np.eye(len(table.channel_names))[table.channel_numbers]
    for changes in ({}, {"L15": 0.7}, {"L22": 0}, {"L1": 0, "L9": 0.5, "L28": 1.3}):
        gains = [changes.get(name, 1) for name in table.names]
        rows = replace(lamps, lamp_names=table.channel_names, readings=lamps.readings * gains @ sums)
        tried(
            f"{changes}, stale {score(locator, rows.take(~logged))}",
            locator,
            rows.take(logged),
            rows.take(~logged),
        )


def photodiodes():
    """The measured rosette, with no headings. Its 34 test rows are both the log and the test."""
    given = {name: public(f"rosette/{name}.csv") for name in ("lamps", "receiver")}
    locator = luxfix.fit(public("rosette/survey_16.csv"), **given)
    test = replace(luxfix.read_survey(public("rosette/test.csv"), locator.lamp_names), heading_deg=None)
    for part, gain in (("", 1), ("@D2", 0.8), ("L500@", 0.8)):
        rows = replace(
            test, readings=test.readings * [gain if part in name else 1 for name in test.lamp_names]
        )
        tried(f"{part} times {gain}, stale {score(locator, rows)}", locator, rows, rows)


if __name__ == "__main__":
    parts = {
        "measured": measured,
        "alarms": alarms,
        "years": years,
        "channels": channels,
        "photodiodes": photodiodes,
    }
    for part in sys.argv[1:] or parts:
        parts[part]()
