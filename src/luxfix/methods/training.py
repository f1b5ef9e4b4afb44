"""Fitting a method that only predicts positions, and checking it on readings that it has not seen."""

from dataclasses import replace
from itertools import pairwise
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from luxfix import progress
from luxfix.arrays import Floats
from luxfix.calibration.conformal import expectation, likely_range
from luxfix.calibration.frames import FrameError
from luxfix.calibration.job import Job
from luxfix.calibration.ordinary import is_ordinary
from luxfix.calibration.posterior import map_radii
from luxfix.errors import InputError
from luxfix.methods.contract import Method, between_lines
from luxfix.methods.monitor.calibration import Trials, calibrate, misfit_limit
from luxfix.methods.monitor.fingerprints import MOST_FINGERPRINTS, Fingerprints
from luxfix.methods.monitor.model import Monitor
from luxfix.methods.twin import Twin, TwinSettings
from luxfix.records import PLANE_SPAN_M, Survey
from luxfix.site.detector import Detector
from luxfix.splits import holdouts, nearest_rows, places

SYNTHETIC_ROWS = (100, 2_000_000)
_MOST_VALUES = 50_000_000
_MOST_WEIGHTS = 20_000_000  # the three networks of axis-nets then still fit in a model file
_MOST_ACTIVATIONS = 500_000_000
_MOST_STEPS = 50_000_000
_BATCHES_AT_ONCE = 100  # Adam is handed this many, with their dropout masks
_MOST_TRIALS = 4000  # rows a turn; more would only slow a method that compares with every survey row
_ROWS_TO_SPARE = 10  # a fit that left out under a tenth of a large survey is kept as it is
# The twin's error over the blend's, below which simulated readings teach more than real.
_CLEARLY_BETTER = 0.8
_AREA_MARGIN = 0.1  # heights: a survey keeps about this far from the walls
_MOST_DRAWS = 100  # batches, of which only the rows in the space served are kept
_KEPT_TWINS = 10  # one for each fold of a usual cross-validation

_recent_twins: dict[str, Twin | None] = {}


class Trained(NamedTuple):
    method: Method
    monitor: Monitor
    findings: list[str]
    seconds: float  # that the method took to fit, without the checks that give it a radius


def train(kind: type[Method], job: Job, settings: Any) -> Trained:
    """The method fitted to the survey. It is checked on a twin's readings, or else on rows left out."""
    _check_network(settings, *job.survey.readings.shape)
    complete = replace(job, survey=_filled(job.survey))
    if twin := _recent_twin(job, complete.survey):
        trained = _checked_between_points(*_timed(kind, complete, settings), complete, twin)
    else:
        trained = _cross_validated(kind, complete, settings)
    if job.dims > job.survey.dims:
        trained.findings.insert(
            0, "The survey is flat, so it teaches this method nothing about other heights."
        )
    return trained


def train_on_twin(kind: type[Method], job: Job, settings: Any, rows: int) -> Trained:
    """The method fitted to this many readings of a twin, and checked on others."""
    least, most = SYNTHETIC_ROWS[0], min(SYNTHETIC_ROWS[1], _MOST_VALUES // len(job.survey.lamp_names))
    if not least <= rows <= most:
        raise InputError(f"--synthetic is {rows:,}. Give from {least} to {most:,} rows for this many lamps.")
    if is_ordinary(job):
        raise InputError(
            "--synthetic draws single readings, and a twin of ordinary lamps is for following a drive. "
            "Leave out --synthetic and --method."
        )
    _check_network(settings, rows, len(job.survey.lamp_names))
    start, twin = perf_counter(), Twin.fit(job, TwinSettings())
    detector = Detector.fit(job.survey.readings if len(job.survey) else twin.draw(_MOST_TRIALS, job.seed)[1])
    method = kind.fit(replace(job, survey=_drawn(twin, job, rows, job.seed, detector)), settings)
    seconds = perf_counter() - start
    # Beyond the area, often through walls, places would only look like real ones under dimmed lamps.
    space = twin.site.area + np.array([[-1], [1]]) * _AREA_MARGIN * twin.site.optics.height
    unseen = _drawn(twin, job, MOST_FINGERPRINTS + _MOST_TRIALS, job.seed + 1, detector, space)
    monitor, trials = _monitor_from_twin(method, job, unseen, detector)
    # The twin's readings agree with its own map, however far that is from the building.
    unseen_m = map_radii(twin.site, monitor.fingerprints.positions)
    radii = {name: np.hypot(getattr(monitor, name), unseen_m) for name in ("steady_radii", "service_radii")}
    monitor = monitor.model_copy(update=radii)
    median_cm = 100 * np.median(trials.errors(job.dims))
    note = f"Trained on {rows:,} readings of that twin; median on others: {median_cm:.1f} cm."
    return Trained(method, monitor, [*twin.findings, note], seconds)


def _timed(kind: type[Method], job: Job, settings: Any) -> tuple[Method, float]:
    start = perf_counter()
    return kind.fit(job, settings), perf_counter() - start


def _recent_twin(job: Job, complete: Survey) -> Twin | None:
    """`_better_twin` takes longer than most methods, and is the same for all that are tried on one survey."""
    import joblib  # a twin's own fit does not wait for it

    key, known = joblib.hash(job), _recent_twins.copy()  # another thread may be fitting too
    twin = _recent_twins[key] = known[key] if key in known else _better_twin(job, complete)
    for old in list(_recent_twins)[:-_KEPT_TWINS]:
        _recent_twins.pop(old, None)
    return twin


def _better_twin(job: Job, complete: Survey) -> Twin | None:
    """A twin, if the survey leaves gaps and the twin knows the light in them better than its rows do."""
    positions = complete.positions
    between_planes = np.diff(np.sort(positions[:, 2])).max() > 2 * PLANE_SPAN_M
    if places(positions).max() >= MOST_FINGERPRINTS // 2 and not between_planes:
        return None
    if is_ordinary(job):  # that twin's light is in its map, from which it draws no readings
        return None
    try:
        twin = Twin.fit(replace(job, dims=complete.dims), TwinSettings())
    except FrameError:
        raise
    except InputError:  # the method needs no physics, so a survey that defies it is still good
        return None
    detector, misses = Detector.fit(complete.readings), []
    for held in holdouts(positions, job.seed):
        others = Fingerprints.sample(complete.take(~held), detector, job.seed)
        rows = _thinned(complete.take(held))
        misses.append(np.linalg.norm(others.blend(rows.readings).positions - rows.positions, axis=1))
    # A twin can be right but for the room behind a wall, so its worse errors count. Between planes, though,
    # rows left out show nothing, and a twin is needed even if some places read alike.
    error_m, share = (twin.median_error_m, 0.5) if between_planes else (twin.p90_error_m, 0.9)
    assert error_m is not None
    return twin if error_m < _CLEARLY_BETTER * np.quantile(np.concatenate(misses), share) else None


def _checked_between_points(method: Method, seconds: float, job: Job, twin: Twin) -> Trained:
    """Rows left out of a sparse survey lie on its lines and planes. A twin's lie between them too."""
    detector = Detector.fit(job.survey.readings)
    unseen = _drawn(twin, job, MOST_FINGERPRINTS + _MOST_TRIALS, job.seed, detector, _served_space(job))
    monitor, trials = _monitor_from_twin(method, job, unseen, detector)
    low, high = np.quantile(job.survey.positions, [0, 1], axis=0)
    outside = np.linalg.norm((trials.truth - trials.truth.clip(low, high))[:, :2], axis=1)
    # A survey along a line has no inside, so there the nearest rows stand for it.
    inside = outside <= np.quantile(outside, 0.05)
    median, p90 = 100 * np.quantile(trials.errors(job.dims)[inside], [0.5, 0.9])
    note = (
        f"Expect a median error of {median:.1f} cm{likely_range(median, len(job.survey))}, "
        f"90% within {p90:.1f} cm (readings between the survey's points, simulated by a twin)."
    )
    return Trained(method, monitor, [note], seconds)


def _served_space(job: Job) -> Floats:
    """The corners of the survey's heights, and of the floor under the lamps and about the survey's points.

    A twin reaches further, often through walls, and places there would only look like real ones.
    """
    positions = job.survey.positions
    spots = positions[np.unique(places(positions[:, :2]), return_index=True)[1], :2]
    spacing = np.median(nearest_rows(spots, spots, [2])[0])
    space = np.quantile(positions, [0, 1], axis=0) + np.outer(
        [-1, 1], [spacing / 2, spacing / 2, PLANE_SPAN_M]
    )
    if job.lamps:
        space[:, :2] = np.quantile(np.vstack([space, job.lamps.positions])[:, :2], [0, 1], axis=0)
    return np.asarray(space)


def _monitor_from_twin(
    method: Method, job: Job, unseen: Survey, detector: Detector
) -> tuple[Monitor, Trials]:
    """A monitor from a twin's readings: some are its fingerprints, and the rest its trials."""
    kept = np.arange(len(unseen)) < min(MOST_FINGERPRINTS, len(unseen) // 2)
    fingerprints = Fingerprints.sample(unseen.take(kept), detector, job.seed)
    trials = _enough(Trials.run(method, fingerprints, unseen.take(~kept)), job)
    limit = misfit_limit(trials.misfits)
    if len(job.survey):  # real readings must pass too, even where the twin knows nothing of a wall
        limit = max(limit, float(np.quantile(fingerprints.blend(_thinned(job.survey).readings).misfits, 0.9)))
    return calibrate(job, fingerprints, trials, limit, detector.dark), trials


def _cross_validated(kind: type[Method], job: Job, settings: Any) -> Trained:
    """The survey's rows are the fingerprints, and the method is fitted without each part of them in turn."""
    survey, detector = job.survey, Detector.fit(job.survey.readings)
    turns, parts = holdouts(survey.positions, job.seed), []
    for turn, held in enumerate(
        progress.track(turns, "Checking on rows left out") if len(turns) > 1 else turns
    ):
        rest = survey.take(~held)
        method, seconds = _timed(kind, replace(job, survey=rest), settings)
        others = Fingerprints.sample(rest, detector, job.seed)
        parts.append(Trials.run(method, others, _thinned(survey.take(held)), turn))
    if len(turns) > 1 or turns[0].sum() * _ROWS_TO_SPARE > len(survey):
        method, seconds = _timed(kind, job, settings)
    trials = _enough(Trials(*map(np.concatenate, zip(*parts, strict=True))), job)
    fingerprints, limit = Fingerprints.sample(survey, detector, job.seed), misfit_limit(trials.misfits)
    monitor = calibrate(job, fingerprints, trials, limit, detector.dark, least_m=method.resolution_m)
    errors = trials.errors(job.dims)
    snapping = between_lines("that error", method.resolution_m, float(np.median(errors)))
    return Trained(method, monitor, [expectation(errors), *snapping], seconds)


def _enough(trials: Trials, job: Job) -> Trials:
    if len(trials.truth) < 2:
        raise InputError(f"The method found no position for the rows of {job.survey.source}. Choose another.")
    return trials


def _thinned(survey: Survey) -> Survey:
    return survey.take(np.arange(0, len(survey), 1 + len(survey) // _MOST_TRIALS))


def _drawn(
    twin: Twin,
    job: Job,
    rows: int,
    seed: int,
    detector: Detector,
    space: Floats | None = None,
) -> Survey:
    """This many of the twin's readings with light in them, between the corners of `space` if given."""
    positions: list[Floats] = []
    readings: list[Floats] = []
    for batch in np.random.default_rng(seed).integers(2**32, size=_MOST_DRAWS):
        where, light = twin.draw(rows, int(batch))
        kept = light.max(axis=1) > detector.dark
        if space is not None:
            kept &= (where == where.clip(*space)).all(axis=1)
        positions.append(where[kept])
        readings.append(light[kept])
        if sum(map(len, positions)) >= rows:
            break
    return Survey(
        lamp_names=job.survey.lamp_names,
        readings=np.concatenate(readings)[:rows],
        positions=np.concatenate(positions)[:rows],
    )


def _check_network(settings: Any, rows: int, lamps: int) -> None:
    """Refuse a network whose training would not fit in memory. One without a `batch` takes all the rows."""
    if not isinstance(hidden := getattr(settings, "hidden", None), tuple):
        return
    widths, batch = (lamps, *hidden), getattr(settings, "batch", None)
    weights = sum(inputs * outputs for inputs, outputs in pairwise(widths))
    activations = sum(widths) * (batch * _BATCHES_AT_ONCE if batch else rows)
    steps = (getattr(settings, "epochs", None) or 0) * rows // (batch or rows)
    smaller = "a smaller batch" if batch else "fewer rows"
    for count, limit, what, mend in (
        (weights, _MOST_WEIGHTS, "weights", "fewer or narrower hidden layers"),
        (activations, _MOST_ACTIVATIONS, "values in memory at once", f"narrower hidden layers or {smaller}"),
        (steps, _MOST_STEPS, "steps of training", "fewer epochs or a larger batch"),
    ):
        if count > limit:
            raise InputError(f"This network needs {count:,} {what}, and the limit is {limit:,}. Use {mend}.")


def _filled(survey: Survey) -> Survey:
    """The survey with each empty cell taken from the nearest row that measured that lamp."""
    readings = survey.readings.copy()
    for column in readings.T:
        if (empty := np.isnan(column)).any():
            nearest = nearest_rows(survey.positions[~empty], survey.positions[empty], [1])[1]
            column[empty] = column[~empty][nearest[:, 0]]
    return replace(survey, readings=readings)
