"""One topic of a ROS 2 bag, as a table."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum
from functools import cache, partial
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import pandas as pd

from luxfix.errors import InputError
from luxfix.extras import require
from luxfix.files import split_topic
from luxfix.tables import messages
from luxfix.tables.frames import TF_TYPE, Frames
from luxfix.tables.headers import Names, name_key
from luxfix.tables.limits import check_size
from luxfix.tables.messages import LATEST_MESSAGE_NS, QUATERNION, Row

log = logging.getLogger(__name__)

_BATCH_MESSAGES = 10_000  # held as dicts, which take several times a frame's memory
_MOST_LISTED = 20  # topics in a message


class Content(Enum):
    """What a table is read for, and the types of message that carry it."""

    READINGS = "readings", messages.READING_TYPES
    IMU = "an IMU", (messages.IMU_TYPE,)
    ODOMETRY = "odometry", (messages.ODOMETRY_TYPE,)
    POSES = "poses", (*messages.POSE_TYPES, messages.ODOMETRY_TYPE)

    def __init__(self, words: str, types: tuple[str, ...]) -> None:
        self.words, self.types = words, types


def is_bag(path: Path) -> bool:
    """Whether a path names a bag's folder or one of its files, with or without `:/TOPIC`."""
    bag = split_topic(path)[0]
    if bag.is_dir():
        return any(part.name == "metadata.yaml" or part.suffix in (".mcap", ".db3") for part in bag.iterdir())
    return bag.is_file() and bag.suffix in (".mcap", ".db3", ".bag")


def require_rosbags() -> None:
    """Say how to install the library for bags, if it is missing."""
    require("rosbags", "ros", "A ROS 2 bag")


@cache
def standard_types() -> Any:
    """The standard messages. Those used here are the same in every ROS 2 release since Foxy."""
    from rosbags.typesys import Stores, get_typestore

    return get_typestore(Stores.ROS2_JAZZY)


def bag_table(path: Path, content: Content, lamps: Sequence[str], names: Names) -> tuple[str, pd.DataFrame]:
    """The topic's name as `BAG:/TOPIC`, and a row for each message. A list of `names` is for readings."""
    bag, topic = split_topic(path)
    with _opened(bag) as reader:
        topic = _choose_topic(reader, bag, topic, content, lamps)
        source = f"{bag}:{topic}"
        count = sum(connection.msgcount for connection in _connections(reader, topic))
        check_size(source, count, len(lamps))
        stamped = _stamped(reader, topic, count)
        if content in (Content.IMU, Content.ODOMETRY):
            stamped = _in_order(stamped, source)
        rows, frames = _rows(stamped, source, _converter(reader, content, names)), []
        while batch := list(islice(rows, _BATCH_MESSAGES)):
            frames.append(pd.DataFrame(batch))
            check_size(source, count, frames[-1].shape[1])
    table = pd.concat(frames, ignore_index=True)
    if content is Content.POSES and not table[list(QUATERNION[:3])].any(axis=None):
        table = table.drop(columns=list(QUATERNION))  # the default orientation throughout is no measurement
    return source, table


@contextmanager
def _opened(bag: Path) -> Iterator[Any]:
    if bag.suffix == ".bag" and bag.is_file():
        raise InputError(f"{bag} is a ROS 1 bag. Convert it first: rosbags-convert --src {bag} --dst FOLDER")
    if bag.is_dir() and not (bag / "metadata.yaml").exists():
        raise InputError(f"{bag} has no metadata.yaml. Name a file in it, or run: ros2 bag reindex {bag}")
    require_rosbags()
    from rosbags.rosbag2 import Reader

    try:
        with Reader(bag) as reader:
            yield reader
    except (InputError, PermissionError):
        raise
    except Exception as error:  # damage surfaces as the error of whichever decoder meets it
        cause = " ".join(str(error).split()).rstrip(".")[:200] or type(error).__name__
        raise InputError(
            f"{bag} is a damaged bag ({cause}). Copy it again. If the recorder was cut off, "
            "`mcap recover` or `ros2 bag reindex` may mend it."
        ) from None


def _choose_topic(reader: Any, bag: Path, named: str | None, content: Content, lamps: Sequence[str]) -> str:
    """The topic that the user named, or else the only one that fits."""
    types = {c.topic: c.msgtype for c in reader.connections if c.msgcount}
    if not types:
        raise InputError(f"{bag} has no messages. Check that the recorder was given the right topics.")
    usable = sorted(topic for topic in types if types[topic] in content.types)
    if named and named in usable:
        return named
    if not usable:
        raise InputError(
            f"{bag} has no topic with {content.words} ({', '.join(map(_short, content.types))}). "
            f"It has {_listed(sorted(types), types)}."
        )
    likely = _likely_topics(reader, {topic: types[topic] for topic in usable}, content, lamps)
    if named is None and len(likely) == 1:
        return likely[0]
    problem = f"has no {content.words.removeprefix('an ')} on {named}" if named else "needs a topic's name"
    raise InputError(
        f"{bag} {problem}. These could hold {content.words}: {_listed(likely or usable, types)}. "
        f"Name one, as in {bag}:{(likely or usable)[0]}"
    )


def _likely_topics(reader: Any, types: dict[str, str], content: Content, lamps: Sequence[str]) -> list[str]:
    """Most robots publish joints and wheel odometry, which must not pass for light and truth unasked."""
    if content is Content.POSES:
        return [topic for topic, kind in types.items() if kind != messages.ODOMETRY_TYPE]
    if content is not Content.READINGS:
        return list(types)
    wanted = set(map(name_key, lamps))
    names = {
        topic: messages.value_names(message)
        for topic in types
        for message, _ in islice(_messages(reader, topic), 1)
    }
    naming_lamps = [topic for topic in names if wanted.intersection(map(name_key, names[topic]))]
    return naming_lamps or [topic for topic in types if not topic.endswith("/joint_states")]


def _converter(reader: Any, content: Content, names: Names) -> Callable[[Any, int], Row]:
    if content is Content.READINGS:
        return partial(messages.reading_row, names=names if isinstance(names, Sequence) else None)
    if content is Content.IMU:
        return partial(messages.imu_row, frames=_fixed_frames(reader))
    return messages.OdometryRows() if content is Content.ODOMETRY else messages.pose_row


def _fixed_frames(reader: Any) -> Frames:
    frames = Frames()
    for topic in {c.topic for c in reader.connections if c.msgtype == TF_TYPE}:
        for message, _ in _messages(reader, topic) if topic.endswith("/tf_static") else ():
            frames.take(message)
    return frames


def _stamped(reader: Any, topic: str, count: int) -> Iterator[tuple[Any, int]]:
    found = 0
    for message, received_ns in _messages(reader, topic):
        found += 1
        yield message, messages.stamp_ns(message, received_ns)
    if found < count:
        raise ValueError(f"{topic} has {found:,} of its {count:,} messages")


def _in_order(stamped: Iterator[tuple[Any, int]], source: str) -> Iterator[tuple[Any, int]]:
    """The messages, but for those whose stamps are out of turn. A clock that has restarted is let through."""
    last, left_out = -math.inf, 0
    for (message, stamp), (_, following) in pairwise(chain(stamped, [(None, math.inf)])):
        is_early = last <= following < stamp
        is_late = stamp < last and (following >= last or stamp > last - LATEST_MESSAGE_NS)
        if is_early or is_late:
            left_out += 1
        else:
            last = stamp
            yield message, int(stamp)
    if left_out:
        log.warning("%s: left out the messages whose stamps are out of order: %s.", source, f"{left_out:,}")


def _rows(
    stamped: Iterator[tuple[Any, int]], source: str, convert: Callable[[Any, int], Row]
) -> Iterator[Row]:
    for number, (message, stamp) in enumerate(stamped, 1):
        try:
            yield convert(message, stamp)
        except InputError as error:
            raise InputError(f"{source}, message {number}: {error}") from None


def _messages(reader: Any, topic: str) -> Iterator[tuple[Any, int]]:
    for connection, received_ns, data in reader.messages(_connections(reader, topic)):
        yield standard_types().deserialize_cdr(data, connection.msgtype), received_ns


def _connections(reader: Any, topic: str) -> list[Any]:
    return [connection for connection in reader.connections if connection.topic == topic]


def _listed(topics: Sequence[str], types: dict[str, str]) -> str:
    shown = ", ".join(f"{topic} ({_short(types[topic])})" for topic in topics[:_MOST_LISTED])
    return shown + (", ..." if len(topics) > _MOST_LISTED else "")


def _short(kind: str) -> str:
    return kind.rpartition("/")[2]
