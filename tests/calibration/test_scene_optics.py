"""The twin takes lamps for points, and must still be right in a scene with panels, mirrors and people."""

import numpy as np
import pytest

import luxfix
from luxfix.channel import random_poses

CROWDED = luxfix.preset("office").with_changes(
    {
        "room.bounces": 1,
        "lamps.size": (1.2, 0.6),
        "room.specular.north": 0.3,
        "people": [{"position": place} for place in [(2.2, 1.2), (3.5, 2.0), (1.5, 3.0)]],
    }
)


def readings(scene, rows, seed):
    return luxfix.simulate(scene, random_poses(scene, rows, seed=seed)[0], seed=seed)


def check(locator, test):
    fixes = locator.locate(test.readings)
    errors, ok = np.linalg.norm(fixes.positions - test.positions, axis=1), fixes.status == "ok"
    assert np.nanmedian(errors) < 0.025 and ok.mean() > 0.95
    in_radii = (errors / fixes.radius95)[ok]
    assert np.mean(in_radii < 1) > 0.9 and in_radii.max() < 3


@pytest.mark.parametrize("size", [(1.2, 0.6), None], ids=["soft shadows", "hard shadows"])
def test_a_scene_alone_is_unsure_at_the_edge_of_a_persons_shadow(size):
    scene = CROWDED.with_changes({"lamps.size": size})
    check(luxfix.fit(None, scene=scene, steady=True), readings(scene, 1000, 1))


@pytest.mark.slow
def test_a_survey_corrects_the_lamps_of_such_a_scene():
    built = CROWDED.with_changes({"lamps.L1.power_w": 7, "lamps.L4.power_w": 13})
    locator = luxfix.fit(readings(built, 100, 2), scene=CROWDED, steady=True)
    check(locator, readings(built, 500, 1))
