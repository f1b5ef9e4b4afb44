import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import luxfix
from luxfix.channel import noise_std, solve
from luxfix.channel.bound import heading_bound, position_bound
from luxfix.scene import Scene

LAMPS = np.array([[1, 1, 3], [4, 1.2, 3], [1.3, 4, 3], [4, 4, 3], [2.5, 2, 3]], dtype=float)
MOUNTS = {"front": ([0.2, 0, 0.05], [0.4, 0, 1]), "left": ([0, 0.1, 0], [-0.1, 0.4, 1])}
POSE = np.array([2.2, 2.7, 0.8, 0.1, -0.15, 2.0])  # x, y, z, roll, pitch and yaw


def room(tones=(1000, 2000, 3000, 4000, 1000), mounts=MOUNTS, **changes):
    lamps = [
        {"name": f"L{n + 1}", "position": list(at), "power_w": 2, "frequency_hz": tone}
        for n, (at, tone) in enumerate(zip(LAMPS, tones, strict=False))
    ]
    photodiodes = [{"name": name, "position": at, "normal": normal} for name, (at, normal) in mounts.items()]
    return Scene(
        room={"size": [5, 5, 3], "reflectance": 0.5, "bounces": 0},
        receiver={"photodiodes": photodiodes},
        lamps=lamps,
        noise={"relative": 0.01},
    ).with_changes(changes)


def turn(pose):
    return Rotation.from_euler("xyz", pose[3:])


def closed_form(pose):
    """(channels, photodiodes) watts from Lambertian lamps, with L5 on the channel of L1."""
    powers = []
    for offset, normal in MOUNTS.values():
        rays = LAMPS - pose[:3] - turn(pose).apply(offset)
        facing = turn(pose).apply(normal / np.linalg.norm(normal))
        powers.append(2e-4 / np.pi * rays[:, 2] * (rays @ facing) / np.sum(rays**2, axis=1) ** 2)
    powers = np.array(powers).T
    return np.vstack([powers[0] + powers[4], powers[1:4]])


def test_a_column_is_the_sum_of_its_lamps_at_a_photodiode_turned_as_ros_has_it():
    normal = turn(POSE).apply([0, 0, 1])
    survey = luxfix.simulate(room(), POSE[:3], normal, heading_deg=np.degrees(POSE[5]), noise=False)
    assert survey.lamp_names[:3] == ("L1@front", "L1@left", "L2@front")
    np.testing.assert_allclose(survey.readings[0], closed_form(POSE).ravel(), rtol=1e-9)


def test_random_headings_are_the_ones_that_were_simulated():
    places = np.tile(POSE[:3], (20, 1))
    drawn = luxfix.simulate(room(mounts={}), places, receiver=room().photodiodes, noise=False, seed=0)
    assert np.ptp(drawn.heading_deg) > 180
    expected = closed_form(np.r_[POSE[:3], 0, 0, np.radians(drawn.heading_deg[7])])
    np.testing.assert_allclose(drawn.readings[7], expected.ravel(), rtol=1e-9)


@pytest.mark.parametrize(
    ("unknowns", "options"),
    [
        ([0, 1, 2, 3, 4, 5], {"three_d": True, "tilt_known": False}),
        ([0, 1, 3, 4], {"tilt_known": False, "heading_known": True}),
    ],
)
def test_the_bounds_match_finite_differences_of_the_closed_form(unknowns, options):
    steps = 1e-6 * np.eye(6)[unknowns]
    deviations = noise_std(room(), closed_form(POSE).T).T
    slopes = np.array([((closed_form(POSE + s) - closed_form(POSE - s)) / deviations).ravel() for s in steps])
    expected = np.linalg.inv(slopes @ slopes.T / 4e-12)
    pose = solve(room()), POSE[:3], turn(POSE).apply([0, 0, 1])
    (bound,) = position_bound(*pose, heading_deg=np.degrees(POSE[5]), **options)
    np.testing.assert_allclose(np.diag(bound), np.diag(expected)[: len(bound)], rtol=0.01)
    if 5 in unknowns:
        heading = heading_bound(*pose, heading_deg=np.degrees(POSE[5]), **options)
        np.testing.assert_allclose(heading, np.degrees(np.sqrt(expected[5, 5])), rtol=0.01)


def test_one_lamp_gives_a_position_only_with_the_heading():
    channel = solve(room(tones=[1000], mounts={"a": ([0, 0, 0], [0.4, 0, 1]), "b": ([0, 0, 0], [0, 0.4, 1])}))
    assert np.isinf(position_bound(channel, POSE[:3])).all()
    assert np.isfinite(position_bound(channel, POSE[:3], heading_known=True)).all()


def test_a_photodiode_on_the_axis_has_a_plain_receivers_bound_and_no_heading():
    plain, mounted = solve(room(mounts={})), solve(room(mounts={"top": ([0, 0, 0], [0, 0, 1])}))
    np.testing.assert_allclose(position_bound(mounted, POSE[:3]), position_bound(plain, POSE[:3]))
    assert np.isinf(heading_bound(mounted, POSE[:3])).all()


def test_channels_follow_frequencies_and_survive_a_file(tmp_path):
    assert room(tones=(1, 2, 3)).lamp_table().channels is None
    scene = room(**{"lamps.L5.channel": "A", "receiver.photodiodes.left.position.y": 0.3})
    assert scene.lamp_table().channels == ("A", "L2", "L3", "L4", "A")
    assert scene.photodiodes.positions[1, 1] == 0.3
    (tmp_path / "scene.toml").write_text(scene.to_toml())
    assert luxfix.read_scene(tmp_path / "scene.toml") == scene


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lamps.L1.channel": "A", "lamps.L5.channel": "B"}, "L1 and L5 are both at 1000 Hz"),
        ({"lamps.L2.channel": "A", "lamps.L3.channel": "a"}, "L2 and L3 are both on channel A"),
        ({"lamps.L2.channel": "x"}, "another meaning"),
        ({"receiver.photodiodes.left.name": "Front"}, "two photodiodes"),
        ({"receiver.photodiodes.left.position.x": 40}, "in metres"),
        ({"receiver.photodiodes.left.normal": [0, 0, 0]}, "points nowhere"),
    ],
)
def test_contradictions_are_named(changes, message):
    with pytest.raises(luxfix.InputError, match=message):
        room(**changes)
