"""From a survey to a locator."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from luxfix.arrays import Floats
from luxfix.errors import InputError
from luxfix.locators.contract import Job
from luxfix.locators.detector import Detector
from luxfix.locators.guard import fit_guarded
from luxfix.locators.locator import Locator, digests
from luxfix.locators.registry import DEFAULT_METHOD, method_class
from luxfix.records import Lamps, Survey, natural_order
from luxfix.scene import Scene
from luxfix.splits import SAME_PLACE_M, places
from luxfix.tables import read_survey

FEWEST_PLACES = 4


def fit(
    survey: Survey | pd.DataFrame,
    *,
    lamps: Lamps | None = None,
    scene: Scene | None = None,
    method: str = DEFAULT_METHOD,
    settings: Mapping[str, Any] | None = None,
    paper: bool = False,
    three_d: bool = False,
    seed: int = 0,
) -> Locator:
    """Fit a locator. With `lamps` or `scene`, only the lamps that they name are used.

    `settings` change the method's defaults, or with `paper` its published settings.
    """
    kind = method_class(method)
    chosen = kind.configure(settings, paper)
    if scene:
        if lamps:
            raise InputError("Give a lamp table or a scene, not both: a scene has its own lamps.")
        lamps = scene.lamp_table()
    if kind.needs_lamps and not lamps:
        raise InputError(f"{method} needs the lamps' positions. Give --lamps TABLE or --scene SCENE.")
    if isinstance(survey, pd.DataFrame):
        survey = read_survey(survey, lamps.names if lamps else None)
    names = natural_order(lamps.names if lamps else survey.lamp_names)
    survey, lamps = survey.with_lamps(names), lamps.with_lamps(names) if lamps else None

    dims = 3 if three_d else survey.dims
    usable = _usable(survey)
    plane_z = float(np.median(usable.positions[:, 2]))
    if dims == 2:
        usable = replace(usable, positions=usable.positions * [1, 1, 0] + [0, 0, plane_z])
    findings = [
        f"{method}, {'3D' if dims == 3 else 'one plane'}, from {len(usable):,} rows of {len(names)} lamps: "
        + ", ".join(names)
    ]
    if len(usable) < len(survey):
        findings.append(f"Left out {len(survey) - len(usable):,} rows with no light in them.")
    if dims > survey.dims:
        findings.append("The survey is flat, so it teaches this method nothing about other heights.")
    model, guard, errors = fit_guarded(kind, Job(_filled(usable), dims, lamps, scene, seed), chosen)
    findings.append(_expectation(errors))
    return Locator(
        method=method,
        lamp_names=names,
        dims=dims,
        has_z=survey.has_z or dims == 3,
        plane_z=plane_z,
        lamps=replace(lamps, source="the model's lamp table") if lamps else None,
        model=model,
        guard=guard,
        survey_digests=np.unique(digests(survey.readings)),
        findings=tuple(findings),
    )


def _usable(survey: Survey) -> Survey:
    """The rows with light in them, if they are enough."""
    if not np.isfinite(survey.positions).all() or np.isinf(survey.readings).any():
        raise InputError(f"{survey.source} has a position that is missing or a value that is infinite.")
    lit = survey.take((survey.readings > Detector.fit(survey.readings).dark).sum(axis=1) > 0)
    count = len(np.unique(places(lit.positions)))
    if count < FEWEST_PLACES:
        raise InputError(
            f"{survey.source} has too few rows: light was measured at {count} places more than "
            f"{100 * SAME_PLACE_M:g} cm apart, and a fit needs {FEWEST_PLACES}. 16 is a good start."
        )
    for name, column in zip(lit.lamp_names, lit.readings.T, strict=True):
        if np.isnan(column).all():
            raise InputError(f"{survey.source} has no reading of {name}. Leave it out with --columns.")
    return lit


def _filled(survey: Survey) -> Survey:
    """The survey with each empty cell taken from the nearest row that measured that lamp."""
    readings = survey.readings.copy()
    for column in readings.T:
        if (empty := np.isnan(column)).any():
            column[empty] = column[~empty][KDTree(survey.positions[~empty]).query(survey.positions[empty])[1]]
    return replace(survey, readings=readings)


def _expectation(errors: Floats) -> str:
    median, p90 = 100 * np.quantile(errors, [0.5, 0.9])
    return f"Error on {len(errors):,} rows left out: median {median:.1f} cm, 90% within {p90:.1f} cm."
