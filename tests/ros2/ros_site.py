"""What the tests of ROS share: one model, one drive, and bags."""

from functools import cache

import pytest
from ros_robot import Messages, drive
from rosbags.rosbag2 import Reader, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

import luxfix

OFFICE = luxfix.preset("office")
NAMES = list(OFFICE.lamp_names)
STORE = get_typestore(Stores.ROS2_HUMBLE)
MAKE = Messages(STORE.types.__getitem__)
LATE_NS = 30_000_000  # from a message's stamp to its recording


@cache
def locator():
    return luxfix.fit(None, scene=OFFICE)


@pytest.fixture
def table(run):
    """A drive of 40 readings, saved as run.csv beside site.lfx."""
    locator().save("site.lfx")
    rows = drive(OFFICE, 40)
    rows.to_csv("run.csv", index=False)
    return rows


def write_bag(path, messages, storage="mcap"):
    with Writer(path, version=9, storage_plugin=StoragePlugin[storage.upper()]) as bag:
        topics = {}
        for topic, ns, message in messages:
            if topic not in topics:
                topics[topic] = bag.add_connection(topic, message.__msgtype__, typestore=STORE)
            bag.write(topics[topic], ns + LATE_NS, STORE.serialize_cdr(message, message.__msgtype__))
    return path


def read_bag(path, topic):
    with Reader(path) as bag:
        found = [(c.msgtype, data) for c, _, data in bag.messages() if c.topic == topic]
    return [STORE.deserialize_cdr(data, kind) for kind, data in found]


def nanoseconds(message):
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
