"""What ties a map made without a survey to the building: its place, turn, scale and mirror image."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from luxfix.arrays import Complexes, Floats, Ints
from luxfix.calibration.drive import Drive
from luxfix.calibration.findings import FAR_FROM_TABLE, on_one_line
from luxfix.calibration.frames import FrameError
from luxfix.calibration.job import Job
from luxfix.calibration.priors import LAMP_SDS, SURVEYED_POSITION_SD
from luxfix.calibration.problem import Problem
from luxfix.calibration.reckoning import CHAIN_ROWS, Reckoning
from luxfix.errors import InputError
from luxfix.factors.wheels import UNCHECKED_SCALE_SD
from luxfix.records import find_lamps
from luxfix.site import changes
from luxfix.site.frame import Frame, on_floor, with_floor
from luxfix.site.pose import HEADING, X
from luxfix.splits import count_places, nearest_rows

_SAME_SHAPE = 0.7  # of a path's spread, that odometry of any unit or sign must explain to be blamed
_WRONG_WHEEL_SCALE = 1.4  # no tyre wears as much, and no first path is as far off
_MOST_MIRRORED_LAMPS = 8  # a mirror moves more than two of any more
_MIRROR_RATIO = 3.0  # of the squared misses: a table that is merely rough fits its mirror image no better
_MOST_ANCHOR_STRETCH = 0.05  # the error of scale that worn wheels can explain


def check_tied(job: Job, drive: Drive) -> None:
    """Refuse a drive that leaves the map's scale, turn or mirror image open."""
    points, source = drive.rows.positions[drive.surveyed], drive.rows.source
    count = count_places(points)
    if job.lamps:
        return
    if drive.reckoning and count == 1:
        raise InputError(
            f"{source} has x and y at one place, which cannot say which way the map is turned. "
            "Measure a second point far from it, or remove this one."
        )
    if not drive.reckoning and (count < 3 or on_one_line(points)):
        has = "no x and y" if not count else "x and y at one place" if count == 1 else "x and y on one line"
        raise InputError(
            f"{source} has {has}, and light alone cannot tell a room from "
            f"{'its mirror image' if count > 1 else 'a larger one'}. Give --lamps, or x and y for four rows "
            "far apart, or odometry as distance and turn_deg."
        )


class Agreement(NamedTuple):
    """How a path agrees with odometry, over stretches so short that its drift is small."""

    explained: float  # the share of the path's spread
    scale: float  # the path's size over the odometry's
    turns: Floats  # for each row, from the odometry's frame to the path's


def against_odometry(points: Complexes, reckoning: Reckoning) -> Agreement:
    keys = [reckoning.stretches, np.arange(len(points)) // CHAIN_ROWS]
    parts = np.unique(keys, axis=1, return_inverse=True)[1]

    def total(values: Complexes) -> Complexes:
        return np.asarray(np.bincount(parts, values.real) + 1j * np.bincount(parts, values.imag))

    seen, driven = (each - (total(each) / np.bincount(parts))[parts] for each in (points, reckoning.points))
    products, sizes = total(seen * driven.conj()), np.linalg.norm([seen, driven], axis=1) + 1e-30
    explained = (np.abs(products).sum() / sizes.prod()) ** 2
    return Agreement(float(explained), float(sizes[0] / sizes[1]), np.angle(products)[parts])


def check_odometry(points: Complexes, drive: Drive) -> None:
    """Refuse odometry that contradicts a path whose size and handedness are known from the lamp table."""
    assert drive.reckoning
    found, mirrored = (against_odometry(each, drive.reckoning) for each in (points, points.conj()))
    if max(found.explained, mirrored.explained) < _SAME_SHAPE:
        return  # the light alone has not found the path, as under one row of lamps, and the wheels may help
    if 1 - mirrored.explained < (1 - found.explained) / 2 and not on_one_line(
        with_floor(np.empty((len(points), 0)), points)
    ):
        fault = (
            "turns the other way from the light. Either two lamps are swapped in the table, which can mirror "
            "the room, or else turn_deg must be positive to the left"
        )
    elif abs(np.log(found.scale)) > np.log(_WRONG_WHEEL_SCALE):
        fault = f"drives {1 / found.scale:.2g} times as far as the light shows. distance must be in metres"
    else:
        return
    raise FrameError(f"The odometry of {drive.rows.source} {fault}, and each row's own, not a total.")


def check_table(problem: Problem, job: Job) -> None:
    """Refuse a map that has torn most lamps from the table, which then ties it to nothing."""
    moves = np.abs(on_floor(problem.optics.positions) - on_floor(problem.nominal.positions))
    if job.lamps and (typical := np.median(moves)) > FAR_FROM_TABLE * problem.nominal.height:
        raise InputError(
            f"{job.survey.source} does not fit {job.lamps.source}: most lamps would have to move "
            f"by {typical:.1f} m. Check that the table is of this room, and each column's name."
        )


def check_handedness(problem: Problem, job: Job) -> None:
    """Refuse a map whose mirror image fits the table far better, were two lamps swapped in it.

    Under a nearly symmetrical ceiling, such a swap gives a map that fits the light and is wrong everywhere.
    """
    table, found = on_floor(problem.nominal.positions), on_floor(problem.optics.positions)
    if not job.lamps or problem.wheels or problem.surveyed[:, X].any() or len(table) > _MOST_MIRRORED_LAMPS:
        return

    def cost(points: Complexes, on: Complexes) -> float:
        turn, shift = Frame.laying(points, on)
        return float(
            np.sum(abs(turn * points + shift - on) ** 2) / (LAMP_SDS["X"] * problem.nominal.height) ** 2
        )

    as_given, swaps = cost(found, table), {}
    for pair in combinations(range(len(table)), 2):
        swapped = table.copy()
        swapped[list(pair)] = table[list(pair[::-1])]
        swaps[" and ".join(job.lamp_names[lamp] for lamp in pair)] = cost(found.conj(), swapped)
    better = [pair for pair, each in swaps.items() if each < as_given / _MIRROR_RATIO - changes.COMMON_COST]
    if min(swaps.values(), default=np.inf) < as_given - 2 * changes.DECISIVE_COST and better:
        pairs = ", or of ".join(sorted(better, key=swaps.__getitem__))
        raise FrameError(
            f"{job.survey.source} fits {job.lamps.source} far better as its mirror image, with the places of "
            f"{pairs} swapped. Check those in the table, or give x and y for three rows, or odometry."
        )


def framed(points: Complexes, drive: Drive) -> Complexes:
    """A rough map of the rows, with the odometry's scale and handedness, on any surveyed points."""
    images = [points, points.conj()]
    if reckoning := drive.reckoning:
        image = max(images, key=lambda image: against_odometry(image, reckoning).explained)
        images = [image / against_odometry(image, reckoning).scale]
    if not drive.surveyed.any():
        return images[0]
    rows, targets = drive.surveyed, on_floor(drive.rows.positions[drive.surveyed])
    for index, image in enumerate(images):
        image = image - image[rows].mean()
        factor = np.vdot(image[rows], targets) / (np.sum(np.abs(image[rows]) ** 2) + 1e-30)
        images[index] = targets.mean() + image * (np.exp(1j * np.angle(factor)) if reckoning else factor)
    return min(images, key=lambda image: np.abs(image[rows] - targets).sum())


@dataclass(frozen=True, eq=False)
class OwnFrame:
    """The frame of a map made from odometry alone: that of some anchored lamps, or else the first pose."""

    lamps: Ints
    targets: Complexes

    @classmethod
    def of(cls, job: Job, drive: Drive) -> Self | None:
        if job.lamps or drive.surveyed.any():
            return None
        lamps = find_lamps(list(job.anchors), job.lamp_names, drive.rows.source)
        return cls(np.array(lamps, int), np.array([complex(*point) for point in job.anchors.values()]))

    def moved(self, problem: Problem) -> Problem:
        """The problem in this frame. Tilts stay as they are, so after a large turn it needs solving again."""
        nominal, lamps, points = problem.nominal, on_floor(problem.optics.positions), on_floor(problem.poses)
        if len(self.lamps):
            turn, shift = Frame.laying(lamps[self.lamps], self.targets)
        else:
            turn = np.exp(-1j * problem.poses[0, HEADING])
            shift = -turn * points[0]
        lamp_moves, row_moves = (turn * each + shift - each for each in (lamps, points))
        return replace(
            problem,
            nominal=nominal._replace(
                positions=with_floor(nominal.positions, on_floor(nominal.positions) + lamp_moves)
            ),
            positions=with_floor(problem.positions, on_floor(problem.positions) + row_moves),
            headings=problem.headings + np.angle(turn),
        )

    def errors(
        self, problem: Problem, lamp_errors: Complexes, points: Complexes, errors: Complexes
    ) -> Complexes:
        """Imagined errors of points, (points, draws), as this frame has them.

        No light shows the wheels' scale, so that error grows with the distance from what holds the frame.
        """
        rng, draws = np.random.default_rng(0), errors.shape[1]
        if len(self.lamps):
            tape = (
                SURVEYED_POSITION_SD
                * problem.nominal.height
                * rng.standard_normal((len(self.lamps), draws, 2))
            )
            at, held, first_turn = self.targets, lamp_errors[self.lamps] + tape @ [1, 1j], 0.0
            centre, shifts = at.mean(), held.mean(axis=0)
        else:
            assert problem.wheels
            nearest = nearest_rows(np.column_stack([points.real, points.imag]), problem.poses[:, :2], [1])[1][
                :, 0
            ]
            at, held, first_turn = points[nearest], errors[nearest], problem.wheels.turn_sd_rad
            centre, shifts = at[0], held[0]
        arms = at - at.mean()
        turns = (arms.conj() @ held).imag / (np.sum(np.abs(arms) ** 2) + 1e-30)
        stretches = UNCHECKED_SCALE_SD * rng.standard_normal(draws) + 1j * first_turn * rng.standard_normal(
            draws
        )
        return np.asarray(errors - shifts + np.outer(points - centre, stretches - 1j * turns))

    def describe(self, problem: Problem, names: tuple[str, ...]) -> str:
        """What the frame is, unless the anchors contradict the drive."""
        if not len(self.lamps):
            return (
                "The frame is the first pose: the origin is where the drive began, and x is its heading "
                "there. For the building's frame, give two lamps with --anchor, or x and y for two rows."
            )
        misses = np.abs(on_floor(problem.optics.positions)[self.lamps] - self.targets)
        stretch = _MOST_ANCHOR_STRETCH * np.abs(self.targets - self.targets.mean()).max()
        if misses.max() > FAR_FROM_TABLE * problem.nominal.height + stretch:
            raise FrameError(
                f"The anchors do not match the drive: {names[self.lamps[misses.argmax()]]} is found "
                f"{misses.max():.2f} m from where it was given. Check their names and their unit."
            )
        each = (
            f"{names[lamp]} ({100 * miss:.0f} cm off)" for lamp, miss in zip(self.lamps, misses, strict=True)
        )
        return f"The frame is set by {', '.join(each)}."
