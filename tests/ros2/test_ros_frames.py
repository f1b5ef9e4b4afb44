"""The node in AMCL's place: the robot's frames in, and map to odom out."""

import numpy as np
import pandas as pd
import pytest
from ros_robot import ARM, ODOM_IN_MAP, RATE_HZ, START_NS, TURN_RATE, drive, slalom, stamp
from ros_site import MAKE, NAMES, OFFICE, locator, write_bag
from scipy.spatial.transform import Rotation

import luxfix
from luxfix.ros2.follower import Follower
from luxfix.ros2.messages import Composer
from luxfix.tables.frames import Frames

ROWS = 80
TRUTH, YAWS = slalom(np.arange(ROWS) / RATE_HZ)


@pytest.fixture(scope="module")
def messages():
    """A drive of a robot whose photodiode is off its axle, and whose IMU is upside down."""
    return list(MAKE.run(drive(OFFICE, ROWS, ARM, slalom), NAMES, mounted=True, path=slalom))


def follow(messages, track=True):
    """The follower, and each fix with the pose of odom in the map as it was then."""
    follower, rows = Follower(locator(), track, None, None, False), []
    takers = {
        "/light": follower.take_reading,
        "/odom": follower.take_odometry,
        "/imu": follower.take_imu,
        "/initialpose": follower.take_initial_pose,
        **dict.fromkeys(["/tf", "/tf_static"], follower.take_transforms),
    }
    for topic, ns, message in messages:
        if topic in takers and (fix := takers[topic](message, ns)):
            rows.append(fix | {"odom": follower.odom_frame.in_map})
    return follower, pd.DataFrame(rows)


def misses(fixes):
    return np.abs(fixes.x + 1j * fixes.y - TRUTH[: len(fixes)]).to_numpy()


def navigated(odom, row, true_odom=ODOM_IN_MAP):
    """How far from the truth the robot is put by a transform, chained with its odometry."""
    driven = (TRUTH[row] - true_odom[0]) * np.exp(-1j * true_odom[1])
    return abs(odom.place + np.exp(1j * odom.yaw) * driven - TRUTH[row])


def test_frames_are_chained_as_rotations_compose():
    turns, shifts = Rotation.random(3, 0), np.random.default_rng(0).normal(size=(3, 3))
    links = [("base_footprint", "r1/base_link"), ("/r1/base_link", "mast"), ("mast", "imu")]
    frames = Frames()
    for (parent, child), turn, shift in zip(links, turns, shifts, strict=True):
        frames.take(MAKE.transforms(0, (parent, child, shift, turn.as_quat())))
    frames.take(MAKE.transforms(0, ("odom", "base_footprint", (5, 5, 0), (0, 0, 0, 1))))
    mount = frames.pose_of("imu")
    np.testing.assert_allclose(mount[:3, :3], (turns[1] * turns[2]).as_matrix(), atol=1e-12)
    np.testing.assert_allclose(mount[:3, 3], shifts[1] + turns[1].apply(shifts[2]))
    np.testing.assert_allclose(
        frames.pose_of("base_footprint", "r1/base_link")[:3, :3], turns[0].inv().as_matrix()
    )
    assert frames.pose_of("camera") is None
    assert frames.pose_of("odom", "r1/base_link") is None  # as a careless driver stamps its sensor


def test_the_pose_is_the_bases_and_the_transform_corrects_the_wheels(messages):
    late = sorted(messages, key=lambda message: message[1] + 500_000_000 * (message[0] == "/light"))
    follower, fixes = follow(late)
    assert not follower.imu_fault and (fixes.status[-20:] == "ok").all()
    assert misses(fixes)[-20:].max() < 0.06 < abs(ARM) / 4
    assert fixes.odom[0] is None
    assert max(navigated(fixes.odom[row], row) for row in range(ROWS - 20, ROWS)) < 0.06
    assert fixes.odom.iloc[-1].yaw == pytest.approx(ODOM_IN_MAP[1], abs=0.1)
    (link,) = Composer(MAKE.types).transform("odom", fixes.odom.iloc[-1], START_NS).transforms
    assert (link.header.frame_id, link.child_frame_id) == ("map", "odom")
    assert 2 * np.arctan2(link.transform.rotation.z, link.transform.rotation.w) == fixes.odom.iloc[-1].yaw


def test_without_a_heading_the_covariance_and_the_radius_reach_the_base(messages):
    fixes = follow([message for message in messages if message[0] != "/odom"], track=False)[1]
    assert misses(fixes).min() > 0.2
    assert (misses(fixes) < fixes.radius95).all() and (misses(fixes) ** 2 < 5.99 * fixes.cov_xx).all()
    assert fixes.z.to_numpy() == pytest.approx(0.0)


def test_the_odometry_on_tf_counts_where_a_filter_has_made_it_unlike_the_topics(messages):
    filtered, stream = (1 - 2j, 0.5), []
    for topic, ns, message in messages:
        stream.append((topic, ns, message))
        if topic == "/odom":
            place, yaw = slalom((ns - START_NS) / 1e9)
            place = (place - filtered[0]) * np.exp(-1j * filtered[1])
            turn = Rotation.from_euler("z", yaw - filtered[1]).as_quat()
            stream.append(
                ("/tf", ns, MAKE.transforms(ns, ("odom", "base_link", (place.real, place.imag, 0), turn)))
            )
    assert navigated(follow(stream)[1].odom.iloc[-1], ROWS - 1, filtered) < 0.06


@pytest.mark.parametrize("wrong_deg", [0, 20])
def test_an_initial_pose_gives_a_transform_at_once_and_the_light_corrects_it(messages, wrong_deg):
    first = next(place for place, message in enumerate(messages) if message[0] == "/light")
    click = MAKE.initial_pose(START_NS, TRUTH[0] + 0.2, YAWS[0] + np.radians(wrong_deg))
    start = [*messages[:first], ("/initialpose", START_NS, click)]
    assert navigated(follow(start)[0].odom_frame.in_map, 0) == pytest.approx(0.2)
    fixes = follow(start + messages[first:])[1]
    assert fixes.heading_deg[0] == pytest.approx(np.degrees(YAWS[0]) + wrong_deg, abs=1)
    assert navigated(fixes.odom[0], 0) < 0.15
    assert navigated(fixes.odom.iloc[-1], ROWS - 1) < 0.08
    assert fixes.odom.iloc[-1].yaw == pytest.approx(ODOM_IN_MAP[1], abs=0.15)
    with pytest.raises(luxfix.InputError, match="Give it in map"):
        follow([("/initialpose", START_NS, MAKE.initial_pose(START_NS, 0j, 0, "odom"))])


@pytest.mark.parametrize("on_tf", [False, True])
def test_an_initial_pose_may_come_before_any_odometry(messages, on_tf):
    click = "/initialpose", START_NS, MAKE.initial_pose(START_NS, TRUTH[0] + 0.2, YAWS[0])
    stream, odom = [click, next(message for message in messages if message[0] == "/odom")], ODOM_IN_MAP
    if on_tf:  # from a filter that has its origin where the robot stands
        stream.append(
            ("/tf", START_NS, MAKE.transforms(START_NS, ("odom", "base_link", [0] * 3, (0, 0, 0, 1))))
        )
        odom = TRUTH[0], YAWS[0]
    assert navigated(follow(stream)[0].odom_frame.in_map, 0, odom) == pytest.approx(0.2, abs=0.01)


def test_a_robot_that_waits_after_its_initial_pose_keeps_its_transform():
    def parked(seconds):
        return TRUTH[0] + 0 * seconds, 1.0 + 0 * seconds

    stream = list(MAKE.run(drive(OFFICE, 150, ARM, parked), NAMES, mounted=True, path=parked))
    stream.insert(3, ("/initialpose", START_NS, MAKE.initial_pose(START_NS, TRUTH[0] + 0.2, 1.0)))
    follower, fixes = follow(stream)
    assert follower.odom_frame.corrected_ns == stamp(149) and navigated(fixes.odom[149], 0) < 0.06
    assert fixes.heading_deg[149] == pytest.approx(np.degrees(1.0), abs=3)


def test_an_imu_that_was_refused_is_taken_again_once_its_mounting_is_known(messages):
    mounts, *rest = messages
    assert "points down" in follow(rest)[0].imu_fault
    assert not follow([*rest[:400], mounts, *rest[400:]])[0].imu_fault


def test_a_bags_imu_is_turned_as_its_frames_say(tmp_path):
    imu = luxfix.read_imu(write_bag(tmp_path / "run", MAKE.run(drive(OFFICE, 3), NAMES, mounted=True)))
    assert imu.accelerations[0, 2] == pytest.approx(9.81) and imu.rates[0] == pytest.approx([0, 0, TURN_RATE])


def test_a_message_that_was_overtaken_does_not_restart_the_track(messages):
    stream = list(messages)
    for topic in "/imu", "/odom":
        places = [place for place, message in enumerate(stream) if message[0] == topic]
        stream.insert(places[302], stream.pop(places[300]))
    fixes = follow(stream)[1]
    assert fixes.heading_deg[60:].notna().all()
    np.testing.assert_allclose(fixes.x, follow(messages)[1].x, atol=0.005)
    assert fixes.header_stamp_ns.iloc[-1] == stamp(ROWS - 1)


@pytest.mark.slow
def test_a_robot_under_ordinary_lamps_is_found_by_its_odometry():
    scene = OFFICE.with_changes({"lamps.frequency_hz": None, "lamps.channel": "light", "lamps.L1.power_w": 5})
    survey, run = (luxfix.simulate_drive(scene, metres, seed=metres).to_frame() for metres in (100, 30))
    follower = Follower(luxfix.fit(survey[["t", "light", "x", "y", "yaw_deg"]]), False, None, None, False)
    fixes = []
    for row in run.itertuples():
        ns, place, (origin, turn) = stamp(row.Index), complex(row.x, row.y), ODOM_IN_MAP
        in_odom = (place - origin) * np.exp(-1j * turn), np.radians(row.yaw_deg) - turn
        follower.take_odometry(MAKE.odometry(ns, *in_odom), ns)
        fixes.append(follower.take_reading(MAKE.joints(ns, ["light"], [row.light]), ns))
    assert fixes[0]["status"] == "degraded" and fixes[-1]["status"] == "ok"
    assert abs(complex(fixes[-1]["x"], fixes[-1]["y"]) - place) < 0.15
