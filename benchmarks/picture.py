"""Draws the manual's pictures: fixes along a path, the map from a drive, and the two radii."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from trust import as_steady
from trust_geometry import SERVICE_AGEING, SERVICE_TILT_DEG, leaning, plain_room

import luxfix
from luxfix.channel import random_poses
from luxfix.rehearsal.routes import tour
from luxfix.report.chart import COLOURS, INK, styled
from luxfix.report.floor import draw_room

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"


@styled()
def office():
    scene = luxfix.preset("office")
    points = tour(scene, np.random.default_rng(0), 60, 0.1)
    drive = luxfix.simulate(scene, np.column_stack([points, np.full(len(points), 0.8)]), seed=0).to_frame()
    locator = luxfix.fit(drive.drop(columns=["x", "y"]), lamps=scene.lamp_table())
    locator.plot(width_in=6.5).savefig(IMAGES / "drive.png", dpi=90)
    turn = np.linspace(0, 2 * np.pi, 56, endpoint=False)
    path = np.column_stack([3 + 2.2 * np.cos(turn), 2.35 + 1.3 * np.sin(2 * turn), np.full(len(turn), 0.8)])
    walk = luxfix.simulate(scene, path, seed=1)
    fixes = locator.locate(walk)

    figure = Figure(figsize=(10, 3.9))
    signals, floor = figure.subplots(1, 2, width_ratios=[1, 1.15])
    for name, column, colour in zip(walk.lamp_names, 1e6 * walk.readings.T, COLOURS, strict=False):
        signals.plot(column, color=colour, label=name)
    signals.set(title="What the photodiode measures", xlabel="reading along the path", ylabel="µW")
    signals.legend(ncols=6, loc="upper center", handlelength=1, columnspacing=1)
    signals.set_ylim(0, 1.2e6 * walk.readings.max())

    draw_room(floor, scene)
    floor.plot(*np.vstack([path, path[:1]]).T[:2], color=INK, linewidth=0.6, label="true path")
    floor.plot(*fixes.positions.T[:2], ".", color=COLOURS[0], markersize=3, label="fix, radius95")
    for centre, radius in zip(fixes.positions[:, :2], fixes.radius95, strict=True):
        floor.add_patch(Circle(centre, radius, color=COLOURS[0], alpha=0.1, linewidth=0))
    floor.set_title("Where luxfix puts it, calibrated with no survey")
    floor.legend(loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1)
    figure.savefig(IMAGES / "office.png", dpi=90)


@styled()
def radii():
    figure, rng, place = Figure(figsize=(9, 3.6)), np.random.default_rng(0), np.array([1.9, 2.1, 0.8])
    for axes, side in zip(figure.subplots(1, 2, sharex=True, sharey=True), (2, 3), strict=True):
        scene, places = plain_room(side, side), np.tile(place, (150, 1))
        locator = luxfix.fit(luxfix.simulate(scene, random_poses(scene, 60, seed=0)[0], seed=0), scene=scene)
        clean = luxfix.simulate(scene, places, seed=1).readings
        tilted = luxfix.simulate(scene, places, leaning(len(places), SERVICE_TILT_DEG, rng), seed=2).readings
        aged = clean * (1 - rng.uniform(0, SERVICE_AGEING, clean.shape))
        cases = {"as surveyed": clean, "tilted 5°": tilted, "lamps aged by up to 10%": aged}
        for (label, readings), colour in zip(cases.items(), COLOURS, strict=False):
            errors_cm = 100 * (locator.locate(readings).positions - place)
            axes.plot(*errors_cm.T[:2], ".", color=colour, markersize=3, label=label)
        for model, label, dashes in (
            (locator, "default radius", "-"),
            (as_steady(locator), "with --steady", "--"),
        ):
            radius_cm, turn = 100 * np.median(model.locate(clean).radius95), np.linspace(0, 2 * np.pi, 100)
            axes.plot(
                radius_cm * np.cos(turn), radius_cm * np.sin(turn), dashes, color=INK, lw=0.8, label=label
            )
        axes.set(title=f"Fixes of one place under {side**2} lamps", xlabel="error in x, cm", aspect=1)
    figure.axes[0].set_ylabel("error in y, cm")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1)
    figure.savefig(IMAGES / "radius.png", dpi=90)


if __name__ == "__main__":
    office()
    radii()
