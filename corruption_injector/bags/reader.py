"""Reads anyone's bag as ROS 2 messages: ROS 1, sqlite3 or MCAP, whole or not."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from functools import partial
from itertools import islice
from pathlib import Path

from ..engine.ledger import LEDGER_STREAM
from ..engine.ledger_pack import PACK_LEAD, PACK_SPAN, with_records_unpacked
from ..errors import InputError, suggest
from ..files import require_path
from ..messages.definitions import Library, full_type_name, starts_with_header
from ..messages.message import Message, Stream, new_message
from ..messages.topic_names import absolute_topic
from ..rig.kinds import is_lidar_or_camera
from .storage.base import Channel, Storage, TooLargeError, in_time_order
from .storage.chunked import DamageError, unpacked
from .storage.files import METADATA_FILE, ZSTD_MAGIC, BagFiles, list_files, open_storage
from .storage.recorded_qos import read_qos
from .topic import Topic


class Bag:
    """An open recording, whose files are read as one stream of ROS 2 messages in log time order."""

    def __init__(self, path: Path, storages: Sequence[Storage], bag_files: BagFiles, library: Library) -> None:
        self.path, self.storages = path, storages
        self.notes = list(bag_files.notes)  # what a user should know of how it was read
        self._channels: dict[Topic, list[Channel]] = {}
        self._converters: dict[Channel, Callable[[bytes], bytes]] = {}
        self._counts = {channel: count for storage in storages for channel, count in storage.counts.items()}
        groups: dict[tuple[str, str, str], list[Channel]] = {}
        for channel in self._counts:
            key = absolute_topic(channel.topic), full_type_name(channel.msgtype), channel.encoding
            groups.setdefault(key, []).append(channel)
        for (name, msgtype, encoding), channels in groups.items():
            if encoding == "cdr" and msgtype:
                self._channels[_ros2_topic(name, msgtype, channels, bag_files, library)] = channels
            elif topic := self._ros1_topic(name, msgtype, channels) if encoding == "ros1" else None:
                self._channels.setdefault(topic, []).extend(channels)
            else:
                self.notes.append(
                    f"{name} is left out: it is not a ROS message with a known layout ({encoding})."
                )
        self.topics = list(self._channels)
        filled = [storage for storage in storages if any(storage.counts.values())]
        self.start = min((storage.start for storage in filled), default=0)
        self.end = max((storage.end for storage in filled), default=0)
        for storage in storages:
            if storage.damage:
                saved = sum(storage.counts.values())
                self.notes.append(
                    f"{storage.path.name} is {storage.damage}. {saved} whole messages were saved from it."
                )

    def count(self, topics: Collection[Topic] | None = None) -> int:
        return sum(self._counts[channel] for channel in self._owners(topics))

    def messages(self, topics: Collection[Topic] | None = None, since: int = 0) -> Iterator[Message]:
        """In the order of their log times. Those from before `since` may be left out."""
        owners = {channel: topic.stream for channel, topic in self._owners(topics).items()}
        if ledger := next((stream for stream in owners.values() if stream == LEDGER_STREAM), None):
            return with_records_unpacked(self._stored(owners, max(since - PACK_SPAN - PACK_LEAD, 0)), ledger)
        return self._stored(owners, since)

    def _stored(self, owners: Mapping[Channel, Stream], since: int) -> Iterator[Message]:
        pieces = [
            (storage.start, partial(storage.entries, wanted, since))
            for storage in self.storages
            if storage.end >= since
            if (wanted := {channel for channel, count in storage.counts.items() if count and channel in owners})
        ]
        with _reading(self.path):
            for time, channel, data in pieces[0][1]() if len(pieces) == 1 else in_time_order(pieces):
                if self._converters and (convert := self._converters.get(channel)):
                    with Message(owners[channel], time, data).naming_errors():
                        data = convert(data)
                elif data.startswith(ZSTD_MAGIC):  # no CDR message starts so, and metadata may be missing
                    data = bytes(unpacked(self.path, "zstd", data))
                yield new_message((owners[channel], time, data))

    def without(self, names: Collection[str]) -> "Bag":
        """Return the same open bag, less some topics."""
        rest = copy(self)
        rest.topics = [topic for topic in self.topics if topic.name not in names]
        return rest

    def first(self, topic: Topic) -> Message | None:
        return next(self.messages([topic]), None)

    def sample(self, topic: Topic, count: int) -> Iterator[Message]:
        """Yield up to `count` of a topic's messages, spread over its time. Little else is read."""
        if self.count([topic]) <= count:
            yield from self.messages([topic])
            return
        first, last = next(self.messages([topic])).time, self.last_time(topic) or 0
        for step in range(1, count + 1):
            since = first + (last - first) * step // count
            yield from islice((each for each in self.messages([topic], since) if each.time >= since), 1)

    def last_time(self, topic: Topic) -> int | None:
        with _reading(self.path):
            for storage in sorted(self.storages, key=lambda storage: -storage.end):
                if channels := [channel for channel in self._channels[topic] if storage.counts.get(channel)]:
                    return max(map(storage.last_time, channels))
        return None

    def get(self, name: str) -> Topic | None:
        return next((topic for topic in self.topics if topic.name == absolute_topic(name)), None)

    def find(self, name: str, msgtype: str | None = None) -> Topic:
        topic = self.get(name)
        if topic is None:
            names = [topic.name for topic in self.topics if msgtype in (None, topic.msgtype)]
            raise InputError(f"'{self.path}' has no topic '{name}'. {suggest(name, names)}")
        if msgtype not in (None, topic.msgtype):
            raise InputError(f"'{name}' is {topic.msgtype}, but a {msgtype} topic is needed.")
        return topic

    def choose(self, msgtype: str, name: str | None, flag: str) -> Topic:
        """The topic named, or else the only one of its type, radars and the like aside."""
        if name is not None:
            return self.find(name, msgtype)
        candidates = [topic for topic in self.topics if topic.msgtype == msgtype]
        candidates = [topic for topic in candidates if is_lidar_or_camera(topic.stream)] or candidates
        if not candidates:
            raise InputError(f"'{self.path}' has no {msgtype} topic.")
        if len(candidates) > 1:
            options = " or ".join(f"{flag} {topic.name}" for topic in candidates)
            raise InputError(f"'{self.path}' has several {msgtype} topics. Add {options}.")
        return candidates[0]

    def _owners(self, topics: Collection[Topic] | None) -> dict[Channel, Topic]:
        return {
            channel: topic
            for topic in (self.topics if topics is None else topics)
            for channel in self._channels[topic]
        }

    def _ros1_topic(self, name: str, msgtype: str, channels: Sequence[Channel]) -> Topic | None:
        from .from_ros1 import conversion

        made = conversion(msgtype, channels[0].definition)
        if made is None:
            return None
        self._converters |= dict.fromkeys(channels, made.convert)
        is_latched = all(channel.is_latching for channel in channels)
        stream = Stream(name, made.msgtype, starts_with_header(made.msgtype, made.definition), made.definition)
        return Topic.offering(stream, is_latched=is_latched)


@contextmanager
def open_bag(path: Path, msg_paths: Sequence[Path] = ()) -> Iterator[Bag]:
    """`msg_paths` are searched for the .msg files of types that the bag does not define."""
    require_path(path, "bag")
    if path.name == METADATA_FILE:
        path = path.parent
    bag_files, storages = list_files(path), []
    with ExitStack() as resources:
        for file in bag_files.files:
            try:
                with _reading(file):
                    storages.append(open_storage(file, resources))
            except InputError as error:
                # A power loss can leave the last file of a split bag without even its tables.
                if not storages or file != bag_files.files[-1] or isinstance(error, TooLargeError):
                    raise
                bag_files.notes.append(f"Its last file is left out. {error}")
        yield Bag(path, storages, bag_files, Library(msg_paths))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError):
        raise
    except Exception as error:  # each storage and compression library raises its own
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        repair = "Try `mcap recover`, `rosbag reindex` or sqlite3's `.recover` on a copy of it."
        state = f"it is {cause}" if isinstance(error, DamageError) else cause
        raise InputError(f"Cannot read the bag '{path}': {state}. {repair}") from error


def _ros2_topic(
    name: str, msgtype: str, channels: Sequence[Channel], bag_files: BagFiles, library: Library
) -> Topic:
    # Each file of a split bag repeats the same publishers.
    qos = max((channel.qos for channel in channels), key=len)
    qos += tuple(dict.fromkeys(each for channel in channels for each in channel.qos if each not in qos))
    defined = next((channel for channel in channels if channel.definition), channels[0])
    definition = defined.definition or library.definition(msgtype)
    type_hash = defined.type_hash if definition == defined.definition else ""
    stream = Stream(name, msgtype, starts_with_header(msgtype, definition), definition)
    return Topic(stream, qos or read_qos(bag_files.qos.get(defined.topic, "")), type_hash, defined.topic)
