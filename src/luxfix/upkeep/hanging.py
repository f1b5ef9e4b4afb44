"""What a lamp needs that is hung among others: the walls in its way, and the beam of its kind."""

import numpy as np

from luxfix.arrays import Bools, Floats, Ints
from luxfix.site.lamps import by_lamp, lamp_light
from luxfix.site.optics import Optics
from luxfix.site.walls import PENUMBRA, WALL, Walls, transmitted
from luxfix.site.windows import sampled
from luxfix.splits import nearest_rows
from luxfix.upkeep.comparison import Comparison

_NEIGHBOURS = 3  # lamps, among whose shadows a new one's lie
_MOST_BEAMS = 8  # that are tried: a building has fewer kinds of lamp


def with_obstacles(optics: Optics, hung: Bools, walls: Floats | None) -> Optics:
    """With the light of these lamps dimmed by the walls that are known, or else as that of those around is.

    A table of shadows does not say what casts them. So where a neighbour is hidden, each reading decides.
    """
    shadows, transmission = (
        field._replace(values=field.values.copy()) for field in (optics.shadows, optics.transmission)
    )
    settled, ranks = np.flatnonzero(~hung), list(range(1, 1 + min(_NEIGHBOURS, int(np.sum(~hung)))))
    for lamp in np.flatnonzero(hung).tolist() if ranks else ():
        around = settled[nearest_rows(optics.positions[settled], optics.positions[[lamp]], ranks)[1][0]]
        if shadows.values.size:
            own = shadows.of_lamp(lamp)
            margins = [sampled(shadows, other, own.nodes, order=0) for other in around]
            own.values[:, :, :, 0] = np.min(margins, axis=0).clip(0.0)
        if transmission.values.size:
            own = transmission.of_lamp(lamp)
            if walls is None:
                shares = sampled(transmission, around[0], own.nodes)
            else:
                nodes = own.nodes.reshape(-1, 3)
                source = np.tile(optics.positions[lamp], (len(nodes), 1))
                shares = transmitted(_from_rows(walls), nodes, source, PENUMBRA * optics.height)
            own.values[:] = shares.reshape(own.values.shape)
    return optics._replace(shadows=shadows, transmission=transmission)


def likeliest_kinds(solved: Comparison, added: Bools, kinds: tuple[str, ...] | None) -> Ints:
    """For each lamp, the one whose beam it should have. For an added lamp, the log decides."""
    stored, models = solved.site.optics, np.arange(len(added))
    if not len(stored.luminaires.tables):
        return models
    stated = np.array(kinds or [""] * len(added))
    for lamp in np.flatnonzero(added).tolist():
        alike = ~added & (stated == stated[lamp])
        others = np.flatnonzero(alike if stated[lamp] and alike.any() else ~added)
        others = others[np.argsort(np.linalg.norm(stored.positions[others] - stored.positions[lamp], axis=1))]
        rivals = others[
            np.sort(np.unique(stored.luminaires.starts[others], return_index=True)[1])[:_MOST_BEAMS]
        ]
        best = min(rivals, key=lambda rival: _misfit(solved, lamp, rival))
        if stored.luminaires.starts[best] != stored.luminaires.starts[lamp]:
            models[lamp] = best
    return models


def with_beams_of(optics: Optics, models: Ints) -> Optics:
    """With each lamp's beam, and its gain for that beam, from the lamp that `models` names."""
    luminaires = optics.luminaires._replace(starts=optics.luminaires.starts[models])
    return optics._replace(luminaires=luminaires, orders=optics.orders[models], gains=optics.gains[models])


def _misfit(solved: Comparison, lamp: int, model: int) -> float:
    """Of a lamp's part in the log, were its beam another's, at the gain that fits best."""
    problem, models = solved.problem, np.arange(len(solved.new))
    models[lamp] = model
    optics = with_beams_of(solved.site.optics, models)  # as hung: the solve aims a wrong beam askew
    light = lamp_light(optics, problem.poses, problem.normals)[:, lamp]
    own = by_lamp(optics, problem.signals)[:, lamp] - solved.others[:, lamp]
    # Roots are compared, since by their noise the faintest readings would decide.
    own, light = (np.sqrt(np.maximum(each[np.isfinite(own)], 0.0)) for each in (own, light))
    return float(own @ own - (own @ light) ** 2 / (light @ light + 1e-30))


def _from_rows(rows: Floats) -> Walls:
    walls = np.zeros(len(rows), WALL)
    walls["start"], walls["end"] = rows[:, 0] + 1j * rows[:, 1], rows[:, 2] + 1j * rows[:, 3]
    walls["bottom"], walls["top"], walls["transparency"] = -np.inf, rows[:, 4], rows[:, 5]
    return walls
