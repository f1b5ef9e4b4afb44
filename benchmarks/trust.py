"""Whether `ok` and `radius95` can be trusted, over many sites and all that can change in them.

"Misleading" is the share of all rows that are `ok` with the truth outside the radius. Develop on seeds 0:100.
Seeds 1000:1100 are kept for the figures that are reported.
"""

import argparse
import logging
import math
import re
from dataclasses import dataclass, field

import joblib
import numpy as np
import pandas as pd
from trust_buildings import building_site
from trust_changes import IN_SERVICE, changed_rows
from trust_drives import driven_site
from trust_equipment import EQUIPMENT, equipped_site
from trust_measured import MEASURED, measured_site
from trust_sites import draw_site

import luxfix
from luxfix.methods.twin import Twin

USEFUL_RADIUS_M = 1.0
PROMISE = re.compile(r"Expect a median error of ([\d.]+) cm(?: \(between ([\d.]+) and ([\d.]+) cm\))?")


@dataclass(frozen=True)
class Outcome:
    """The fixes of one set of test rows. A row with no fix has an infinite error and radius."""

    errors_m: np.ndarray
    radii_m: np.ndarray
    ok: np.ndarray

    @classmethod
    def of(cls, locator, test):
        fixes = locator.locate(test.readings)
        errors = np.linalg.norm((fixes.positions - test.positions)[:, : locator.dims], axis=1)
        errors, radii = (np.where(np.isnan(lengths), np.inf, lengths) for lengths in (errors, fixes.radius95))
        return cls(errors, radii, fixes.status == "ok")

    @property
    def misleading(self):
        return np.mean(self.ok & (self.errors_m > self.radii_m))

    @property
    def coverage(self):
        """The share of the fixes, `ok` or not, that have the truth within their radius."""
        return mean((self.errors_m <= self.radii_m)[np.isfinite(self.errors_m)])

    @property
    def error_m(self):
        return np.median(self.errors_m)

    @property
    def radius_m(self):
        return np.median(self.radii_m)


@dataclass(frozen=True)
class Result:
    """How one method did on one site."""

    name: str
    description: str
    group: str
    demanded_m: np.ndarray | None
    refusal: str = ""  # why `fit` gave no locator, in which case the rest is empty
    changes: dict[str, Outcome] = field(default_factory=dict)  # at the defaults
    steady: Outcome | None = None  # on clean rows
    promise_m: tuple[float, ...] = ()  # the median error to expect, then the ends of its range if it has one

    @property
    def clean(self):
        return self.changes["clean"]

    @property
    def worst_change(self):
        return max(IN_SERVICE, key=lambda name: self.changes[name].misleading)

    @property
    def feasible(self):
        """The rows where the geometry allows a useful radius."""
        return self.demanded_m < USEFUL_RADIUS_M

    @property
    def radius_over_demanded(self):
        """The median over those rows."""
        return median((self.clean.radii_m / self.demanded_m)[self.feasible])

    @property
    def promise_close(self):
        return (
            bool(self.promise_m) and self.promise_m[0] / 1.5 <= self.clean.error_m <= 1.5 * self.promise_m[0]
        )

    @property
    def promise_in_range(self):
        return len(self.promise_m) == 3 and self.promise_m[1] <= self.clean.error_m <= self.promise_m[2]


def run_site(site, method="twin"):
    """Fit the site at the defaults and as steady, and locate its test rows under every change."""
    about = site.name, site.description, group_of(site), site.demanded_m
    try:
        default = luxfix.fit(site.survey, **site.given, method=method)
    except luxfix.InputError as refusal:
        return Result(*about, refusal=str(refusal))
    tests, steady = changed_rows(site), as_steady(default)
    promise = PROMISE.search(default.summary())
    return Result(
        *about,
        changes={name: Outcome.of(default, test) for name, test in tests.items()},
        steady=Outcome.of(steady, tests["clean"]),
        promise_m=tuple(float(cm) / 100 for cm in promise.groups() if cm) if promise else (),
    )


def as_steady(locator):
    """What `fit --steady` would give. Calibration is the same either way, so it need not be repeated."""
    model = locator.model
    if isinstance(model, Twin):
        model = Twin(**{name: getattr(model, name) for name in Twin.model_fields} | {"steady": True})
    return locator.model_copy(update={"steady": True, "model": model})


def run_named(name, method, driven, equipment=None, buildings=False):
    """`run_site` for a seed, or for the name of a measured site. None if the site does not qualify."""
    logging.getLogger("luxfix").setLevel(logging.ERROR)
    try:
        if buildings:
            site = building_site(name)
        elif equipment:
            site = equipped_site(name, equipment, driven)
        else:
            site = (measured_site if name in MEASURED else driven_site if driven else draw_site)(name)
        return site and run_site(site, method)
    except Exception as fault:
        fault.add_note(f"The site was {name}.")
        raise


def group_of(site):
    """Sites in one group can be asked for the same share of `ok` fixes."""
    if site.kind == "one-row corridor":
        return "flat, one row"
    lamps = "4 lamps" if site.light.shape[1] == 4 else "5 or more"
    return f"{'3D' if site.survey.dims == 3 else 'flat'}, {lamps}"


def site_line(result):
    head = f"{result.name:>4} {result.description}\n     "
    if result.refusal:
        return f"{head}refused: {result.refusal}"
    clean, steady, worst = result.clean, result.steady, result.worst_change
    demanded = "" if result.demanded_m is None else f" (geometry {cm(np.median(result.demanded_m))})"
    promised, *ends = [cm(metres) for metres in result.promise_m] or ["nothing"]
    return (
        f"{head}ok {clean.ok.mean():.0%}, error {cm(clean.error_m)} cm, "
        f"promised {promised}{f' ({ends[0]} to {ends[1]})' if ends else ''}, "
        f"radius {cm(clean.radius_m)}{demanded}, "
        f"steady {cm(steady.radius_m)} holds {steady.coverage:.0%}, "
        f"misleading {result.changes[worst].misleading:.0%} ({worst})"
    )


def change_table(fitted):
    """A row for each change. Shares are means over the sites, and lengths are medians."""
    rows = {}
    for name in fitted[0].changes:
        outcomes = [result.changes[name] for result in fitted]
        misleading = np.array([outcome.misleading for outcome in outcomes])
        rows[name] = {
            "misleading %": 100 * misleading.mean(),
            "sites over 10%, %": 100 * np.mean(misleading > 0.1),
            "worst %": 100 * misleading.max(),
            "at site": fitted[misleading.argmax()].name,
            "ok %": 100 * mean([outcome.ok.mean() for outcome in outcomes]),
            "no fix %": 100 * mean([np.isinf(outcome.errors_m).mean() for outcome in outcomes]),
            "holds %": 100 * mean([outcome.coverage for outcome in outcomes]),
            "error cm": 100 * median([outcome.error_m for outcome in outcomes]),
            "radius cm": 100 * median([outcome.radius_m for outcome in outcomes]),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def clean_table(results):
    """A row for each group of sites, on clean rows. A refused fit counts as having no `ok` row."""
    rows = {}
    for group in [*sorted({result.group for result in results}), "all"]:
        sites = [result for result in results if group in (result.group, "all")]
        fitted = [result for result in sites if not result.refusal]
        ok = [0 if result.refusal else result.clean.ok.mean() for result in sites]
        rows[group] = row = {"sites": len(sites), "refused": len(sites) - len(fitted), "ok %": 100 * mean(ok)}
        if sites[0].demanded_m is not None:
            feasible = sum(result.feasible.sum() for result in sites)
            feasible_ok = sum(result.clean.ok[result.feasible].sum() for result in fitted)
            ratios = [result.radius_over_demanded for result in fitted if result.feasible.any()]
            row["feasible %"] = 100 * mean([result.feasible.mean() for result in sites])
            row["ok of those %"] = 100 * feasible_ok / feasible if feasible else math.nan
            row["radius / geometry"] = median(ratios)
            row["sites over 1.5, %"] = 100 * mean(np.greater(ratios, 1.5))
        row["error cm"] = 100 * median([result.clean.error_m for result in fitted])
    return pd.DataFrame.from_dict(rows, orient="index")


def targets(results):
    """Each target as (what is measured, its value, the least allowed, the most allowed)."""
    fitted = [result for result in results if not result.refusal]
    service, clean = change_table(fitted).loc[list(IN_SERVICE)], clean_table(results)
    if results[0].demanded_m is None:
        return [("misleading %, worst site and change", service["worst %"].max(), 0, 8)]
    over = [result.changes[result.worst_change].misleading > 0.1 for result in fitted]
    coverages = [result.steady.coverage for result in fitted]
    tightness = [
        result.steady.radius_m / result.steady.error_m for result in fitted if result.steady.error_m < np.inf
    ]
    kept = [result.promise_close or result.promise_in_range for result in fitted]
    return [
        ("mean misleading %, worst change", service["misleading %"].max(), 0, 5),
        ("% of sites over 10% misleading, worst change", service["sites over 10%, %"].max(), 0, 5),
        ("% of sites over 10% misleading under any change", 100 * mean(over), 0, 5),
        *(
            (f"clean ok %: {group}", share, 80 if "4 lamps" in group else 90, 100)
            for group, share in clean["ok %"].drop("all").items()
        ),
        ("default radius over the geometry's, median site", clean.loc["all", "radius / geometry"], 0, 1.5),
        ("steady radius holds %, mean", 100 * mean(coverages), 92, 99),
        ("steady radius in median errors, median site", median(tightness), 0, 4),
        ("% of promises within a factor of 1.5, or in their range", 100 * mean(kept), 90, 100),
    ]


def summary(results):
    fitted = [result for result in results if not result.refusal]
    lines = [f"{len(results)} sites, of which {len(results) - len(fitted)} refused."]
    lines += [f"  {result.name}: {result.refusal}" for result in results if result.refusal]
    if not fitted:
        return "\n".join(lines)
    changes, text = change_table(fitted), {"float_format": "{:.1f}".format, "na_rep": "-"}
    coverages = 100 * np.array([result.steady.coverage for result in fitted])
    ranges = [result for result in fitted if len(result.promise_m) == 3]
    lines += [
        "\nIn ordinary service",
        changes.loc[list(IN_SERVICE)].to_string(**text),
        "\nPast ordinary service",
        changes.drop(list(IN_SERVICE)).to_string(**text),
        f"\nClean rows. A row is feasible where the geometry allows a radius under {USEFUL_RADIUS_M:g} m",
        clean_table(results).to_string(**text | {"float_format": "{:.2f}".format}),
        f"\nThe steady radius holds under 92% at {np.sum(coverages < 92)} sites, and over 99% at "
        f"{np.sum(coverages > 99)}. The least is {np.nanmin(coverages):.0f}%.",
        f"The promise is within a factor of 1.5 at {sum(result.promise_close for result in fitted)} sites. "
        f"{len(ranges)} give a range, and {sum(result.promise_in_range for result in ranges)} are inside it. "
        f"{sum(not result.promise_m for result in fitted)} promise nothing.",
        "\nTargets",
    ]
    for label, value, least, most in targets(results):
        verdict = "met" if least <= value <= most else "MISSED"
        lines.append(f"{label:56} {value:6.2f}   {least:2g} to {most:<3g}  {verdict}")
    return "\n".join(lines)


def mean(values):
    """The mean of the values that are known, or NaN."""
    return pd.Series(values, dtype=float).mean()


def median(values):
    return np.median(values) if len(values) else math.nan


def cm(metres):
    return f"{100 * metres:.1f}"


def seeds(text):
    """A:B as in a slice, or a list such as 3,17."""
    return range(*map(int, text.split(":"))) if ":" in text else [int(seed) for seed in text.split(",")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=seeds, default="0:100", metavar="A:B", help=seeds.__doc__)
    parser.add_argument(
        "--measured", nargs="*", choices=MEASURED, help="these measured sites instead, or all"
    )
    parser.add_argument("--driven", action="store_true", help="calibrate the flat sites from a drive")
    parser.add_argument(
        "--equipment", choices=EQUIPMENT, help="give the sites shared channels or photodiodes"
    )
    parser.add_argument(
        "--buildings", action="store_true", help="offices with doors, glass and mixed lamps instead, as built"
    )
    parser.add_argument("--method", default="twin")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    parser.add_argument("--each", action="store_true", help="describe each site and its result")
    options = parser.parse_args()
    names = options.seeds if options.measured is None else options.measured or MEASURED
    results, in_order = [], joblib.Parallel(options.jobs, return_as="generator")
    runs = (
        joblib.delayed(run_named)(name, options.method, options.driven, options.equipment, options.buildings)
        for name in names
    )
    for result in filter(None, in_order(runs)):
        results.append(result)
        if options.each:
            print(site_line(result), flush=True)
    print(summary(results))


if __name__ == "__main__":
    main()
