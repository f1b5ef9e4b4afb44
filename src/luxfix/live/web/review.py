"""A new model beside the one in use, so that the user can choose between them."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from luxfix.arrays import Bools
from luxfix.errors import InputError
from luxfix.live.web.floor import Floor
from luxfix.live.web.wording import sorted_findings
from luxfix.methods.locator import Locator
from luxfix.methods.twin import Twin
from luxfix.records import Readings

_MOST_ROWS = 1000  # of a drive, spread evenly, on which both models are tried
# Two fits to drives over one floor differ by less than these.
_LARGER = 1.5  # times the error or the radius
_FEWER = 0.1  # of the floor, or of the fixes
_MOVED_M = 0.2


class Figures(NamedTuple):
    """How good a model is. None is unknown."""

    error: float | None  # the median that its fit expects, in metres
    covered: float | None  # the share of the floor that it has readings from
    ok: float | None  # the share of the latest drive's rows
    radius: float | None  # their median
    height: float | None


def review(own: Floor, in_use: Floor | None, drive: Readings) -> dict[str, Any]:
    """The figures and the findings of the models on both floors, and the new one's map."""
    new, old = own.locator, in_use.locator if in_use else None
    assert new and isinstance(new.model, Twin)
    corners = np.concatenate([own.bounds, (in_use or own).bounds])
    floor = replace(own, bounds=np.array([corners.min(axis=0), corners.max(axis=0)]))
    drive = drive.take(np.arange(0, len(drive), 1 + len(drive) // _MOST_ROWS))
    figures, before = _figures(new, floor, drive), old and _figures(old, floor, drive)
    warnings, notes = sorted_findings(new.findings)
    return {
        "figures": {"new": figures._asdict(), "old": before and before._asdict()},
        "worse": _worse(figures, before) if before else [],
        "warnings": [*_doubts(own, in_use), *warnings],
        "oldWarnings": sorted_findings(old.findings)[0] if old else [],
        "notes": notes,
        "lamps": own.lamps.positions[:, :2].round(3) if own.lamps else [],
        "path": [] if new.model.path is None else new.model.path[:, :2].round(2),
        "gaps": floor.cells[~_covered(new, floor), :2].round(3),
        "cellSize": floor.cell_size,
    }


def _figures(locator: Locator, floor: Floor, drive: Readings) -> Figures:
    ok = radius = None
    with suppress(InputError):  # a model of other lamps, or one that locates only drives
        fixes = locator.locate(drive)
        ok, radii = float(np.mean(fixes.status == "ok")), fixes.radius95[np.isfinite(fixes.radius95)]
        radius = float(np.median(radii)) if len(radii) else None
    error = locator.model.median_error_m if isinstance(locator.model, Twin) else None
    covered = _covered(locator, floor)
    height = locator.plane_z if locator.has_z and locator.dims == 2 else None
    return Figures(error, float(covered.mean()) if len(covered) else None, ok, radius, height)


def _covered(locator: Locator, floor: Floor) -> Bools:
    """The cells beside the model's readings. Of its survey, a twin keeps only the outline."""
    cells, reach = floor.cells[:, :2], floor.cell_size.max()
    if not isinstance(twin := locator.model, Twin):
        places = locator.monitor.fingerprints.positions if locator.monitor else floor.cells
    elif (places := twin.path) is None:  # type: ignore[assignment]
        low, high = twin.site.area[:, :2]
        return np.asarray(np.linalg.norm(cells - cells.clip(low, high), axis=1) <= reach)
    return np.asarray(KDTree(places[:, :2]).query(cells)[0] <= reach)


def _worse(new: Figures, old: Figures) -> list[str]:
    """The figures in which the new model is clearly behind, or in the case of its height, unlike the old."""
    (error, covered, ok, radius, height), before = np.array(new, float), Figures(*np.array(old, float))
    behind = {
        "error": error / _LARGER > before.error,
        "covered": covered + _FEWER < before.covered,
        "ok": ok + _FEWER < before.ok,
        "radius": radius / _LARGER > before.radius,
        "height": abs(height - before.height) > _MOVED_M,
    }
    return [name for name, is_behind in behind.items() if is_behind]


def _doubts(new: Floor, old: Floor | None) -> list[str]:
    """What a fit cannot know to be wrong: its frame."""
    doubts = []
    if old and old.locator and old.lamps and new.lamps and old.lamps.names == new.lamps.names:
        moves = np.linalg.norm((new.lamps.positions - old.lamps.positions)[:, :2], axis=1)
        if (moved := np.median(moves)) > _MOVED_M:
            doubts.append(
                f"The lamps lie about {moved:.1f} m from where the model in use has them, "
                "so every position would move too."
            )
    return doubts
