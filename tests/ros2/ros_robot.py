"""A simulated robot in the office, and its messages. Message classes come from rosbags or from rclpy."""

import numpy as np
import pandas as pd

START_NS = 1_767_225_600_123_456_789  # more digits than a float holds
RATE_HZ, MOTION_HZ = 10, 50
CENTRE, RADIUS_M, TURN_RATE = 3 + 2.4j, 1.2, 0.4  # it drives round a circle


def poses(seconds):
    """Places as complex numbers, and headings in radians."""
    angles = TURN_RATE * np.asarray(seconds)
    return CENTRE + RADIUS_M * np.exp(1j * angles), angles + np.pi / 2


def stamp(row, hertz=RATE_HZ):
    return START_NS + row * 10**9 // hertz


def drive(scene, rows):
    """The light along the way, with its time and truth."""
    import luxfix

    places, _ = poses(np.arange(rows) / RATE_HZ)
    points = np.column_stack([places.real, places.imag, np.full(rows, 0.8)])
    table = luxfix.simulate(scene, points, seed=3).to_frame()
    return pd.DataFrame({"t": [stamp(row) / 10**9 for row in range(rows)]}).join(table)


class Messages:
    def __init__(self, types):
        self.types = types

    def make(self, kind, **fields):
        return self.types(kind.replace("/", "/msg/"))(**fields)

    def header(self, ns):
        time = self.make("builtin_interfaces/Time", sec=ns // 10**9, nanosec=ns % 10**9)
        return self.make("std_msgs/Header", stamp=time, frame_id="base_link")

    def vector(self, x=0.0, y=0.0, z=0.0, kind="Vector3"):
        return self.make(f"geometry_msgs/{kind}", x=float(x), y=float(y), z=float(z))

    def turn(self, yaw):
        return self.make("geometry_msgs/Quaternion", x=0.0, y=0.0, z=np.sin(yaw / 2), w=np.cos(yaw / 2))

    def pose(self, place, yaw, z=0.0):
        point = self.vector(place.real, place.imag, z, "Point")
        return self.make("geometry_msgs/Pose", position=point, orientation=self.turn(yaw))

    def joints(self, ns, names, values):
        rest = dict.fromkeys(["velocity", "effort"], np.zeros(0))
        return self.make(
            "sensor_msgs/JointState",
            header=self.header(ns),
            name=list(names),
            position=np.array(values, float),
            **rest,
        )

    def array(self, values, label="", bits=64):
        size = len(values)
        dimension = self.make("std_msgs/MultiArrayDimension", label=label, size=size, stride=size)
        layout = self.make("std_msgs/MultiArrayLayout", dim=[dimension], data_offset=0)
        return self.make(
            f"std_msgs/Float{bits}MultiArray", layout=layout, data=np.array(values, f"f{bits // 8}")
        )

    def truth(self, ns, place, yaw):
        return self.make("geometry_msgs/PoseStamped", header=self.header(ns), pose=self.pose(place, yaw, 0.8))

    def odometry(self, ns, place, yaw, speed=0.0, rate=0.0):
        twist = self.make("geometry_msgs/Twist", linear=self.vector(speed), angular=self.vector(z=rate))
        return self.make(
            "nav_msgs/Odometry",
            header=self.header(ns),
            child_frame_id="base_link",
            pose=self.make(
                "geometry_msgs/PoseWithCovariance", pose=self.pose(place, yaw), covariance=np.zeros(36)
            ),
            twist=self.make("geometry_msgs/TwistWithCovariance", twist=twist, covariance=np.zeros(36)),
        )

    def imu(self, ns, az=9.81, felt=True):
        return self.make(
            "sensor_msgs/Imu",
            header=self.header(ns),
            orientation=self.turn(0.0),
            orientation_covariance=np.zeros(9),
            angular_velocity=self.vector(z=TURN_RATE),
            angular_velocity_covariance=np.zeros(9),
            linear_acceleration=self.vector(y=RADIUS_M * TURN_RATE**2, z=az),
            linear_acceleration_covariance=np.full(9, 0.0 if felt else -1.0),
        )

    def run(self, table, names):
        """Each message of a drive as (topic, stamp, message), in the order of their stamps."""
        every = MOTION_HZ // RATE_HZ
        for step in range((len(table) - 1) * every + 1):
            ns, (place, yaw) = stamp(step, MOTION_HZ), poses(step / MOTION_HZ)
            yield "/imu", ns, self.imu(ns)
            yield "/odom", ns, self.odometry(ns, (place - 7) * np.exp(2j), yaw + 2)  # in a frame of its own
            if step % every == 0:
                yield "/light", ns, self.joints(ns, names, table.loc[step // every, names])
                yield "/mocap", ns, self.truth(ns, place, yaw)
