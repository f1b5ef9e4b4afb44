"""The ROS 2 node, on the user's own rclpy."""

import logging
import math
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from luxfix.errors import InputError
from luxfix.files import PathLike
from luxfix.methods.locator import Locator
from luxfix.ros2 import messages
from luxfix.ros2.follower import Follower
from luxfix.tables.frames import TF_TYPE
from luxfix.tables.headers import Names
from luxfix.tables.messages import IMU_TYPE, NANOSECONDS, ODOMETRY_TYPE, POSE_TYPE, READING_TYPES, stamp_ns
from luxfix.tracking.searching import needs_wheels

log = logging.getLogger(__name__)

_WATCH_S = 0.5  # between looks for a stall, or for the readings' publisher
_STALL_S = 2.0  # two readings of the slowest receivers
_READINGS_DEPTH = 5  # as in ROS's profile for sensor data: a late reading is of little use
_MOTION_DEPTH = 200  # an IMU's samples queue up while a fix is solved, and each of them counts
_OUTPUT_DEPTH = 10
_TF_DEPTH = 100  # as tf2's own listener has
_TRANSFORM_TOLERANCE_S = 0.5  # by which a transform is dated ahead, so that a lookup for now need not wait
_COAST_S = 10.0  # on the wheels alone: a few metres, over which they drift by less than a radius
_PACKAGES = ("rclpy", "diagnostic_msgs.msg", "geometry_msgs.msg", "nav_msgs.msg", "sensor_msgs.msg")


def ros(
    locator: Locator,
    readings: str = "light",
    *,
    odometry: str | None = None,
    imu: str | None = None,
    track: bool = False,
    tf: bool = False,
    start: Sequence[float] | None = None,
    each_alone: bool = False,
    learned: PathLike | None = None,
    names: Names = None,
    dbm: bool = False,
    ros_args: Sequence[str] = (),
) -> None:
    """Run a ROS 2 node that turns readings into poses, until Ctrl-C or a shutdown.

    Parameters
    ----------
    locator : Locator
        The model.
    readings : str
        The topic of the light, as `JointState`, `Float32MultiArray` or `Float64MultiArray`.
    odometry : str, optional
        A `nav_msgs/Odometry` topic to track with.
    imu : str, optional
        A `sensor_msgs/Imu` topic to track with.
    track : bool
        Track the receiver. `odometry`, `imu` and `start` imply it.
    tf : bool
        Publish the transform from `map` to `odom`, as AMCL does. It needs `odometry`.
    start : (float, float), optional
        Roughly where the receiver is at first, as x and y in metres.
    each_alone : bool
        Locate each reading by itself. By default, the receiver learns from its earlier readings.
    learned : path, optional
        A JSON file of what it has learned. It is read if it exists, and written as it goes.
    names : sequence of str, or mapping, optional
        Names for all of a reading's values, or new names for some.
    dbm : bool
        The readings are in dBm.
    ros_args : sequence of str
        As on a command line, from `--ros-args` on. Their parameters overrule the topics given here.

    Raises
    ------
    InputError
        If ROS 2 is not set up or does not start.

    Examples
    --------
    >>> luxfix.ros(locator, "light", odometry="odom")  # doctest: +SKIP
    """
    rclpy = import_rclpy()
    from rclpy.executors import ExternalShutdownException

    try:
        rclpy.init(args=["luxfix", *ros_args])
    except RuntimeError as error:
        raise InputError(
            f"ROS did not start: {error}. Check what follows --ros-args, and ROS's setup."
        ) from None
    try:
        node = rclpy.create_node("luxfix")
        readings = _topic(node, "readings_topic", readings)
        odometry = _topic(node, "odometry_topic", odometry or "", optional=True)
        imu = _topic(node, "imu_topic", imu or "", optional=True)
        if (tf := _parameter(node, "tf_broadcast", tf)) and not odometry:
            raise InputError("The transform from map to odom needs the wheels. Give --odometry TOPIC.")
        if needs_wheels(locator) and not odometry:
            raise InputError("A track under ordinary lamps needs the wheels. Give --odometry TOPIC.")
        follower = Follower(
            locator,
            bool(track or odometry or imu) or start is not None,
            start,
            names,
            dbm,
            map_frame=_parameter(node, "frame_id", messages.MAP_FRAME),
            base=_parameter(node, "base_frame_id", ""),
            photodiode=_parameter(node, "photodiode_frame_id", ""),
            each_alone=each_alone,
            learned=learned,
        )
        follower.warm_up(imu=bool(imu))
        _Wiring(node, follower, readings, odometry, imu, tf)
        with closing(follower):
            rclpy.spin(node)
    except ExternalShutdownException:
        pass
    except RuntimeError:
        if rclpy.ok():  # otherwise a signal has shut ROS down under a call
            raise
    finally:
        rclpy.try_shutdown()


def import_rclpy() -> Any:
    """rclpy, which comes with ROS and not with pip, or an error that says so."""
    try:
        rclpy, *_ = map(import_module, _PACKAGES)
    except ImportError as error:
        raise InputError(
            f"The node needs ROS 2, and {sys.executable} cannot import {error.name or 'rclpy'}. Source ROS's "
            "setup.bash, and install luxfix for the version of Python that ROS uses. Humble's Python 3.10 is "
            "too old: the manual's page on ROS 2 shows how to bridge to it."
        ) from None
    return rclpy


@cache
def _message_class(kind: str) -> Any:
    package, _, name = kind.rpartition("/")
    return getattr(import_module(package.replace("/", ".")), name)


def _parameter(node: Any, name: str, default: Any) -> Any:
    """A parameter's value. It is read once, so it refuses to be set later."""
    descriptor = _message_class("rcl_interfaces/msg/ParameterDescriptor")(read_only=True, dynamic_typing=True)
    value = node.declare_parameter(name, default, descriptor).value
    kinds = (float, int) if isinstance(default, float) else (type(default),)  # ROS would refuse 3 for 3.0
    if type(value) not in kinds:
        raise InputError(f"The parameter {name} is {value!r}. Give a value such as {default!r}.")
    return value


def _seconds(node: Any, parameter: str, default: float) -> float:
    """A parameter that is a length of time."""
    if not 0 < (seconds := _parameter(node, parameter, default)) < math.inf:
        raise InputError(f"The parameter {parameter} is {seconds:g}. Give a number of seconds above 0.")
    return float(seconds)


def _topic(node: Any, parameter: str, default: str, optional: bool = False) -> str:
    """A parameter that names a topic."""
    from rclpy.exceptions import NameValidationException
    from rclpy.validate_topic_name import validate_topic_name

    topic: str = _parameter(node, parameter, default)
    try:
        if topic or not optional:
            validate_topic_name(topic)
    except NameValidationException as error:
        raise InputError(
            f"{topic!r} cannot be the {parameter}. {str(error).splitlines()[0].rstrip(':')}."
        ) from None
    return topic


class _Wiring:
    """The node's subscriptions, publishers and watch. The node keeps it alive through their callbacks."""

    def __init__(
        self, node: Any, follower: Follower, readings: str, odometry: str, imu: str, tf: bool
    ) -> None:
        from rclpy.clock import Clock, ClockType

        self._node, self._follower, self._readings = node, follower, readings
        self._composer = messages.Composer(
            _message_class,
            follower.map_frame,
            node.get_fully_qualified_name().lstrip("/"),
            _parameter(node, "cover_radius", False),
        )
        self._stall_s, self._coast_s = (
            _seconds(node, "stall_s", _STALL_S),
            _seconds(node, "coast_s", _COAST_S),
        )
        self._tolerance_s = _seconds(node, "transform_tolerance", _TRANSFORM_TOLERANCE_S)
        pose_topic = _topic(node, "pose_topic", messages.POSE_TOPIC)
        self._poses = node.create_publisher(_message_class(POSE_TYPE), pose_topic, _OUTPUT_DEPTH)
        self._reports = node.create_publisher(
            _message_class(messages.DIAGNOSTICS_TYPE), messages.DIAGNOSTICS_TOPIC, _OUTPUT_DEPTH
        )
        self._topics = {"fix": node.resolve_topic_name(readings)}  # by the name of their diagnostics
        self._heard_ns: dict[str, int] = {}
        self._subscribed, self._problems = False, dict[str, str]()
        for part, topic, kind, take in (
            ("odometry", odometry, ODOMETRY_TYPE, self._take_odometry),
            ("imu", imu, IMU_TYPE, follower.take_imu),
        ):
            if topic:
                self._topics[part] = node.resolve_topic_name(topic)
                self._subscribe(part, topic, kind, take, _MOTION_DEPTH)
        if follower.tracks:
            node.create_subscription(_message_class(POSE_TYPE), "initialpose", self._start_from, 1)
        self._transforms, self._tf_fault = None, "No odometry has come yet."
        if find_spec("tf2_msgs"):  # which ROS's smallest install lacks
            self._listen_to_transforms()
            if tf:
                self._transforms = node.create_publisher(_message_class(TF_TYPE), "/tf", _TF_DEPTH)
        elif tf:
            raise InputError("The transform from map to odom needs ROS's package tf2_msgs. Install it.")
        # The watch must also run while a simulation's clock has not started.
        node.create_timer(_WATCH_S, self._watch, clock=Clock(clock_type=ClockType.STEADY_TIME))
        log.info("Following %s, and publishing %s", ", ".join(self._topics.values()), self._poses.topic_name)

    def _subscribe(
        self, part: str, topic: str, kind: str, take: Callable[[Any, int], None], depth: int
    ) -> None:
        from rclpy.qos import QoSProfile, ReliabilityPolicy

        def hear(message: Any) -> None:
            self._heard_ns[part] = self._now_ns()
            take(message, self._heard_ns[part])

        # Best effort, as for all sensor data, also hears a reliable publisher.
        qos = QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)
        self._node.create_subscription(_message_class(kind), topic, hear, qos)

    def _listen_to_transforms(self) -> None:
        from rclpy.qos import DurabilityPolicy, QoSProfile

        def hear(message: Any) -> None:
            self._follower.take_transforms(message, self._now_ns())

        kept = QoSProfile(depth=_TF_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._node.create_subscription(_message_class(TF_TYPE), "/tf_static", hear, kept)
        self._node.create_subscription(_message_class(TF_TYPE), "/tf", hear, _TF_DEPTH)

    def _start_from(self, message: Any) -> None:
        try:
            self._follower.take_initial_pose(message, self._now_ns())
        except InputError as error:
            self._report("initialpose", "ERROR", f"The initial pose is refused: {error}")
        else:
            self._report("initialpose", "OK", "ok")

    def _take_odometry(self, message: Any, received_ns: int) -> None:
        """The transform is repeated at the odometry's rate, until the fix behind it is too old."""
        self._follower.take_odometry(message, received_ns)
        odom, stamp = self._follower.odom_frame, stamp_ns(message, received_ns)
        if odom.in_map is None:
            self._tf_fault = "There is no ok fix with a heading yet. Drive a little, or give an initial pose."
        elif stamp - odom.corrected_ns > self._coast_s * NANOSECONDS:
            self._tf_fault = f"No fix has been ok for {self._coast_s:g} s, so the transform is withheld."
        elif self._transforms:
            dated = stamp + round(self._tolerance_s * NANOSECONDS)
            self._transforms.publish(self._composer.transform(odom.name, odom.in_map, dated))
            self._tf_fault = ""

    def _answer(self, message: Any, received_ns: int) -> None:
        try:
            fix = self._follower.take_reading(message, received_ns)
            if (stamp := messages.stamp_of(fix)) is None:
                raise InputError("its t is not a number.")
            pose, diagnosis = self._composer.pose(fix, stamp), self._composer.diagnosis(fix, stamp)
        except InputError as error:
            self._report("fix", "ERROR", f"A reading on {self._topics['fix']} is refused: {error}")
            return
        if pose is not None:
            self._poses.publish(pose)
        self._reports.publish(diagnosis)

    def _watch(self) -> None:
        wrong_type = "" if self._subscribed else self._find_readings()
        faults = {"fix": wrong_type, "imu": self._follower.imu_fault}
        for part, topic in self._topics.items():
            if fault := faults.get(part):
                self._report(part, "ERROR", fault)
            elif part not in self._heard_ns:
                self._report(part, "STALE", f"Nothing has come on {topic} yet.")
            elif abs(self._now_ns() - self._heard_ns[part]) > self._stall_s * NANOSECONDS:
                self._report(part, "STALE", f"Nothing has come on {topic} for over {self._stall_s:g} s.")
            elif part != "fix":  # which each reading reports
                self._report(part, "OK", "ok")
        if self._transforms:
            self._report("tf", "ERROR" if self._tf_fault else "OK", self._tf_fault or "ok")

    def _find_readings(self) -> str:
        """Subscribe with the type that the readings' publisher has, or say why that type will not do."""
        topic = self._topics["fix"]
        for kind in (kinds := [info.topic_type for info in self._node.get_publishers_info_by_topic(topic)]):
            if kind in READING_TYPES:
                self._subscribe("fix", self._readings, kind, self._answer, _READINGS_DEPTH)
                self._subscribed = True
                return ""
        return f"{topic} carries {kinds[0]}. Readings are {', '.join(READING_TYPES)}." if kinds else ""

    def _report(self, part: str, level: str, text: str) -> None:
        if level != "OK" and self._problems.get(part) != text:
            log.warning("%s", text)
        self._problems[part] = text
        self._reports.publish(self._composer.report(level, text, self._now_ns(), {}, part))

    def _now_ns(self) -> int:
        return int(self._node.get_clock().now().nanoseconds)
