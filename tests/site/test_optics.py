"""The forward model, against the simulator and against finite differences."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from rooms import NAMES, TABLE, UP, furnished
from scipy.spatial.transform import Rotation

from luxfix.channel import random_poses, solve
from luxfix.records import Photodiodes
from luxfix.site.detector import cutoff
from luxfix.site.nominal import plain_optics, scene_optics, wired
from luxfix.site.pose import HEADING, LEVEL, POSE, TILT_A, TILT_B, X, Y, Z, poses_at, tangents
from luxfix.site.signals import expected_signals, illuminate, new_light

ARMS = Photodiodes(
    ("A", "B"), np.array([[0.3, 0.1, 0.02], [-0.2, 0, 0]]), np.array([[0.28, 0, 0.96], [0, -0.28, 0.96]])
)


@cache
def tabulated(most_tilt):
    return scene_optics(furnished(), NAMES, np.array([[0, 0, 0.7], [6, 4.5, 0.9]]), 2.1, UP, most_tilt)


@pytest.mark.slow
@pytest.mark.parametrize(("most_tilt", "tilt_deg"), [(0.0, 12), (0.5, 28)])
def test_nominal_optics_match_the_channel(most_tilt, tilt_deg):
    scene, optics = furnished(), tabulated(most_tilt)
    positions, normals = random_poses(scene, 300, [0.72, 0.85], tilt_deg, seed=1)
    channel, ours = solve(scene), expected_signals(optics, poses_at(positions), normals)
    unlit = optics._replace(diffuse_gains=optics.diffuse_gains * 0)
    direct = expected_signals(unlit, poses_at(positions), normals)
    np.testing.assert_allclose(direct, channel.direct(positions, normals), rtol=1e-5)
    misses = np.abs((ours - direct) / channel.reflected(positions, normals) - 1)
    assert np.median(misses) < 0.02


@pytest.mark.parametrize(("most_tilt", "summed"), [(None, False), (0.0, False), (0.5, False), (0.5, True)])
def test_slopes_match_finite_differences(most_tilt, summed):
    optics = plain_optics(TABLE.positions, 2.1, UP) if most_tilt is None else tabulated(most_tilt)
    optics = optics._replace(beam1=0.6, beam2=-0.4, beam3=0.3, receiver_order=1.2, receiver2=-0.2)
    pose, normal = np.array([2.13, 1.71, 0.83, 0, 0.06, -0.04, 0.7, 0]), np.array([2, -3, 36]) / np.sqrt(1309)
    if summed:
        optics = wired(optics, replace(TABLE, channels=tuple("AAABBCCC")), ARMS)

    def light_at(pose):
        light = new_light(optics, optics.columns)
        illuminate(optics, np.arange(optics.columns), pose, normal, light)
        return np.array([light.direct, light.diffuse])

    for part in (X, Y, Z, TILT_A, TILT_B, HEADING):
        step = 1e-4 * np.eye(POSE)[part]
        differences = (light_at(pose + step) - light_at(pose - step))[..., LEVEL] / 2e-4
        for slopes, wanted in zip(light_at(pose)[..., part], differences, strict=True):
            np.testing.assert_allclose(slopes, wanted, atol=1e-3 * np.abs(wanted).max())


@pytest.mark.slow
def test_a_column_is_the_sum_of_its_lamps_at_its_photodiode_on_a_body_turned_as_in_ros():
    plain, origin, yaw = plain_optics(TABLE.positions, 2.1, UP), np.array([2.1, 1.7, 0.8]), 2.2
    body = Rotation.from_euler("ZYX", [yaw, 0.3, -0.2])
    each = expected_signals(plain, poses_at(origin + body.apply(ARMS.positions)), body.apply(ARMS.normals))
    optics = wired(plain, replace(TABLE, channels=tuple("AAABBCCC")), ARMS)
    columns = expected_signals(optics, poses_at(origin[None], yaw), body.apply(UP)[None])
    np.testing.assert_allclose(columns[0], np.add.reduceat(each, [0, 3, 5], axis=1).T.ravel(), rtol=1e-9)


@pytest.mark.parametrize("normal", [(0, 0, 1), (0, 0, -1), (1, 0, 0), (0.36, -0.48, -0.8)])
def test_tangents_are_orthonormal_whichever_way_the_receiver_faces(normal):
    frame = np.array([*tangents(np.array(normal, float)), normal])
    np.testing.assert_allclose(frame @ frame.T, np.eye(3), atol=1e-12)


def test_a_cutoff_is_found_whether_it_reads_as_itself_or_as_zero():
    readings = np.random.default_rng(0).uniform(0, 100, (200, 4))
    assert cutoff(readings) == 0
    assert cutoff(np.maximum(readings, 15)) == 15
    assert cutoff(readings * (readings > 15)) == pytest.approx(15, abs=0.5)
