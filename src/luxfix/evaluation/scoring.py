"""Scoring a locator, or any program's fixes, against true positions."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from luxfix.arrays import Floats
from luxfix.errors import InputError
from luxfix.evaluation.bootstrap import place_partitions
from luxfix.evaluation.estimates import Estimates, as_fixes, as_truth, is_estimates
from luxfix.evaluation.metrics import Scores, heading_figures, position_errors, score, with_intervals
from luxfix.evaluation.pairs import Difference, paired_difference
from luxfix.records import Fixes, Imu, Lamps, Odometry, Readings, Rows, Survey
from luxfix.scene.floor_plan import FloorPlan
from luxfix.shown import Shown
from luxfix.tables import Source, as_imu, as_odometry, as_readings, as_survey, match_truth, read_poses

if TYPE_CHECKING:
    from luxfix.evaluation.unsurveyed import Unsurveyed
    from luxfix.methods.locator import Locator

_WARM_UP_ROWS = 32


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Evaluation(Shown):
    """Fixes beside their true positions, as `luxfix.evaluate` returns them.

    Attributes
    ----------
    method : str
        The method's name, or that of the table of estimates.
    test : Survey
        The rows that were scored.
    fixes : Fixes
        The fix of each.
    dims : int
        2 for horizontal errors, or 3.
    errors : ndarray (rows,)
        In metres, and infinite where there is no fix.
    scores : Scores
        The summary of the errors.
    lamps : Lamps or None
        The lamps, if the model knows them.
    heading_given : bool
        The locator was given the true heading, which is therefore not scored.
    floor_plan : FloorPlan or None
        The model's, which lies under the maps.
    """

    method: str
    test: Survey
    fixes: Fixes
    dims: int
    errors: Floats
    scores: Scores
    lamps: Lamps | None = None
    heading_given: bool = False
    floor_plan: FloorPlan | None = None

    def difference(self, other: "Evaluation") -> Difference:
        """Subtract another evaluation's errors from these, row for row.

        Parameters
        ----------
        other : Evaluation
            An evaluation of the same test rows.

        Returns
        -------
        Difference
            The differences in `mean`, `rmse`, `median`, `p90` and `p95`, in metres and with 95% intervals.
            Below 0, this one is better. `share_better` is the share of rows in which it is nearer.

        Raises
        ------
        InputError
            If the two were scored on different rows or in different dimensions.

        Examples
        --------
        >>> exact = luxfix.evaluate(survey.positions, survey)
        >>> exact.difference(luxfix.evaluate(survey.positions + 0.1, survey)).share_better
        1.0
        """
        mine, theirs = (each.test.positions[:, : each.dims] for each in (self, other))
        if mine.shape != theirs.shape or not np.allclose(mine, theirs):
            raise InputError(
                f"{self.method} and {other.method} were not scored on the same rows in the same dimensions, "
                "so their errors cannot be paired. Evaluate both on one test table."
            )
        return paired_difference(self, other, place_partitions(self.test.positions))

    def to_dict(self) -> dict[str, Any]:
        """What `luxfix evaluate --json` prints."""
        return {"method": self.method, "dims": self.dims, **asdict(self.scores)}


def evaluate(
    locator: "Locator | Unsurveyed | Estimates",
    test: Readings | Source | ArrayLike,
    *,
    dims: int | None = None,
    truth: Source | None = None,
    track: bool = False,
    smooth: bool = False,
    odometry: Odometry | Source | None = None,
    imu: Imu | Source | None = None,
    start: Sequence[float] | None = None,
    find_heading: bool = False,
    each_alone: bool = False,
) -> Evaluation:
    """Locate every test row, and measure the errors.

    Parameters
    ----------
    locator : Locator, path or estimates
        A model or its file. Or give any program's estimates, one for each test row: `Fixes`, a table, or an
        array of x, y and perhaps z, with NaN for no fix.
    test : table or array_like
        Readings with their true positions, or readings alone if there is a `truth`. For estimates, it may be
        an array of true positions in metres.
    dims : {2, 3}, optional
        Score horizontal or 3D errors. By default it follows the model.
    truth : table, optional
        True positions, joined to the readings by `t`.
    track : bool
        Score a `Tracker`. It runs through every reading, and is scored where there is a truth. A model of
        ordinary lamps that needs wheels is always tracked.
    smooth : bool
        Score the smoothed track.
    odometry, imu, start
        As for `Tracker`. Each implies `track`.
    find_heading : bool
        With several photodiodes, keep the test's heading from single fixes, and score the one they find.
    each_alone : bool
        Locate each row by itself. By default, each receiver learns from its earlier rows.

    Returns
    -------
    Evaluation
        Each row's fix and error in metres, and their `scores`.

    Raises
    ------
    InputError
        If a table cannot be used, or estimates are to be tracked or joined by `t`.

    Examples
    --------
    >>> test = luxfix.simulate(scene, [(2.0, 2.5, 0.8), (4.0, 2.0, 0.8)], seed=1)
    >>> luxfix.evaluate(locator, test).scores.median_m < 0.1
    True
    >>> print(f"{luxfix.evaluate(test.positions + [0.3, 0.4, 0], test).scores.rmse_m:.2f} m")
    0.50 m
    """
    aids = {"odometry": as_odometry(odometry), "imu": as_imu(imu), "start": start}
    track = track or any(aid is not None for aid in aids.values())
    if is_estimates(locator):
        if truth is not None or track or smooth:
            raise InputError(
                "Estimates are scored as they are, row for row. To track or join by t, give a model."
            )
        return _evaluate_estimates(cast(Estimates, locator), test, dims)
    from luxfix.methods.loading import load

    if isinstance(locator, str | os.PathLike):
        if not Path(locator).is_file():
            raise InputError(f"There is no model file {locator}. Check the name.")
        locator = load(locator)
    return _evaluate_locator(
        cast("Locator", locator),
        cast(Source, test),
        dims,
        truth,
        track,
        smooth,
        aids,
        find_heading,
        each_alone,
    )


def _evaluate_estimates(
    estimates: Estimates, test: Readings | Source | ArrayLike, dims: int | None
) -> Evaluation:
    fixes, has_z = as_fixes(estimates)
    if dims == 3 and not has_z:
        raise InputError("The estimates have no z, so their errors cannot be 3D. Leave out dims.")
    name = Path(estimates).name if isinstance(estimates, str | os.PathLike) else "estimates"
    return evaluate_fixes(fixes, as_truth(test), name=name, dims=dims)


def _evaluate_locator(
    locator: "Locator",
    test: Readings | Source,
    dims: int | None,
    truth: Source | None,
    track: bool,
    smooth: bool,
    aids: dict[str, Any],
    find_heading: bool,
    each_alone: bool,
) -> Evaluation:
    from luxfix import tracking
    from luxfix.tracking.fleet import Trackers, check_each_alone, check_for_model
    from luxfix.tracking.searching import needs_wheels
    from luxfix.tracking.tracker import check_motion

    check_each_alone(each_alone, track or smooth, None)
    check_for_model(locator, each_alone, None)
    dims, moving = dims or locator.dims, track or smooth or needs_wheels(locator)
    if truth is None:
        table, test = test, as_survey(test, locator.lamp_names, "the test table")
        if moving and not (locator.receiver or isinstance(table, Readings)):
            test = with_true_heading(test, table)
        scored = np.ones(len(test), bool)
    else:
        scored, test = match_truth(as_readings(test, locator.lamp_names), truth, moving)
    check_truth(test.take(scored), dims)
    if dims == 3 and not (locator.dims == 3 or locator.has_z):
        raise InputError("The model gives no height, so its errors cannot be 3D. Leave out --3d.")
    test = test.with_lamps(locator.lamp_names)
    if find_heading:
        _check_heading(locator, test, moving)
    given = bool(locator.receiver) and test.heading_deg is not None and not (find_heading or moving)
    seen = test if given else replace(test, heading_deg=None)
    # The first call compiles or loads kernels, which a running system has long since paid for.
    if not needs_wheels(locator):
        locator.locate(seen.take(np.arange(0, len(test), max(1, len(test) // _WARM_UP_ROWS))))
    tracker = tracking.Tracker(locator, **aids) if moving else None
    if tracker:
        if aids["odometry"] is None and aids["imu"] is None:
            check_motion(seen, locator)
        tracker.warm_up()
    elif not each_alone:
        tracking.Tracker(locator).warm_up_learning()
    start = perf_counter()
    if smooth:
        name, fixes = f"{locator.method}, smoothed", tracking.smooth(locator, seen, **aids)
    elif tracker:
        # A model that tracks by itself takes a fleet's table, as single fixes do.
        name = f"{locator.method}, tracked"
        fixes = tracker.track(seen) if track else Trackers().locate(locator, seen)
    else:
        name, fixes = locator.method, locator.locate(seen) if each_alone else Trackers().locate(locator, seen)
    seconds = (perf_counter() - start) / len(test)
    test = test.take(scored)
    result = evaluate_fixes(fixes.take(scored), test, name=name, dims=dims, heading_given=given)
    repeated = int(locator.repeats(test).sum())
    scores = replace(result.scores, repeated_rows=repeated, time_per_fix_s=seconds)
    return replace(result, scores=scores, lamps=locator.lamps, floor_plan=locator.floor_plan)


def with_true_heading(rows: Rows, table: Source) -> Rows:
    """One photodiode's rows with their table's yaw, against which a track's heading is scored."""
    return replace(rows, heading_deg=read_poses(table).heading_deg)


def _check_heading(locator: "Locator", test: Survey, tracked: bool) -> None:
    if not tracked and (locator.receiver is None or locator.monitor):
        raise InputError(
            "This model's fixes have no heading. Fit the twin with --receiver, or leave out --find-heading."
        )
    if test.heading_deg is None:
        raise InputError(
            f"{test.source} has no true heading to score. Add yaw_deg, or leave out --find-heading."
        )


def evaluate_fixes(
    fixes: Fixes, test: Survey, *, name: str = "fixes", dims: int | None = None, heading_given: bool = False
) -> Evaluation:
    """Score one fix per test row. Unless `dims` says, errors are 3D if the fixes vary in height."""
    if len(fixes) != len(test):
        raise InputError(
            f"{name} has {len(fixes):,} rows but {test.source} has {len(test):,}. Give one fix for each "
            "test row, in the same order, with empty coordinates where there is no fix."
        )
    if dims is None:
        heights = fixes.positions[:, 2]
        dims = 3 if len(np.unique(heights[np.isfinite(heights)])) > 1 else 2
    check_truth(test, dims)
    errors = position_errors(fixes, test.positions, dims)
    scores = with_intervals(score(fixes, errors), errors, place_partitions(test.positions))
    if not heading_given:
        scores = replace(scores, **heading_figures(fixes.heading_deg, test.heading_deg))
    return Evaluation(
        method=name,
        test=test,
        fixes=fixes,
        dims=dims,
        errors=errors,
        scores=scores,
        heading_given=heading_given,
    )


def check_truth(test: Survey, dims: int) -> None:
    """Refuse a test table that cannot give errors in `dims` dimensions."""
    if dims not in (2, 3):
        raise InputError(f"dims is {dims}. Give 2 for horizontal errors or 3 for 3D.")
    if not len(test):
        raise InputError(f"{test.source} has no rows. Give readings with their true positions.")
    if dims == 3 and not test.has_z:
        raise InputError(
            f"{test.source} has no z column, but the fixes are 3D. Add the true heights as z, "
            "or score x and y alone with --horizontal."
        )
    if not (known := np.isfinite(test.positions[:, :dims]).all(axis=1)).all():
        raise InputError(
            f"{test.source} has no true position for reading {np.argmin(known) + 1}. Fill it in or remove it."
        )
