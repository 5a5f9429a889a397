"""Reads ROS 2 bags: a folder with metadata.yaml, or a single .db3 or .mcap file."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rosbags.interfaces import Connection, ConnectionExtRosbag2, MessageDefinitionFormat
from rosbags.rosbag2 import Reader
from rosbags.typesys import Stores, TypesysError, get_types_from_idl, get_types_from_msg, get_typestore

from ..errors import InputError, suggest
from ..files import require_path
from ..messages import types
from ..messages.packet import Stream
from ..messages.topic_names import absolute_topic
from .sqlite_paths import uri_safe
from .topic import Message, Topic

METADATA_FILE = "metadata.yaml"


class Bag:
    def __init__(self, path: Path, reader: Reader) -> None:
        self.path = path
        self._reader = reader
        groups: dict[tuple[str, str], list[Connection]] = {}
        for connection in reader.connections:
            groups.setdefault((connection.topic, connection.msgtype), []).append(connection)
        self._topics = {key: _topic(connections) for key, connections in groups.items()}
        self.topics = list(self._topics.values())
        self.start = reader.start_time if reader.message_count else 0
        self.end = reader.end_time - 1 if reader.message_count else 0

    def count(self, topics: Collection[Topic] | None = None) -> int:
        return sum(connection.msgcount for connection in self._connections(topics))

    def messages(self, topics: Collection[Topic] | None = None) -> Iterator[Message]:
        """In the order of their log times."""
        if not (connections := self._connections(topics)):
            return
        try:
            for connection, time, data in self._reader.messages(connections):
                yield Message(self._topics[connection.topic, connection.msgtype], time, bytes(data))
        except Exception as error:  # each storage and compression library raises its own
            raise _unreadable(self.path, error) from error

    def get(self, name: str) -> Topic | None:
        return next(
            (topic for topic in self.topics if absolute_topic(topic.name) == absolute_topic(name)), None
        )

    def find(self, name: str, msgtype: str | None = None) -> Topic:
        topic = self.get(name)
        if topic is None:
            names = [absolute_topic(topic.name) for topic in self.topics if msgtype in (None, topic.msgtype)]
            raise InputError(f"'{self.path}' has no topic '{name}'. {suggest(name, names)}")
        if msgtype not in (None, topic.msgtype):
            raise InputError(f"'{name}' is {topic.msgtype}, but a {msgtype} topic is needed.")
        return topic

    def choose(self, msgtype: str, name: str | None, flag: str) -> Topic:
        """The topic named, or else the only one of its type."""
        if name is not None:
            return self.find(name, msgtype)
        candidates = [topic for topic in self.topics if topic.msgtype == msgtype]
        if not candidates:
            raise InputError(f"'{self.path}' has no {msgtype} topic.")
        if len(candidates) > 1:
            options = " or ".join(f"{flag} {topic.name}" for topic in candidates)
            raise InputError(f"'{self.path}' has several {msgtype} topics. Add {options}.")
        return candidates[0]

    def _connections(self, topics: Collection[Topic] | None) -> list[Connection]:
        return [
            connection
            for connection in self._reader.connections
            if topics is None or self._topics[connection.topic, connection.msgtype] in topics
        ]


@contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    require_path(path, "bag")
    if path.name == METADATA_FILE:
        path = path.parent
    _check_form(path)
    with ExitStack() as stack:
        try:
            bag = Bag(path, stack.enter_context(Reader(stack.enter_context(uri_safe(path)))))
        except Exception as error:  # as in Bag.messages
            raise _unreadable(path, error) from error
        yield bag


def _check_form(path: Path) -> None:
    if path.is_dir() and not (path / METADATA_FILE).exists():
        storage = sorted([*path.glob("*.db3"), *path.glob("*.mcap")])
        fix = (
            f"Name '{storage[0]}' itself, or run `ros2 bag reindex`."
            if storage
            else "If it is a data set, turn it into a bag with `sensor-faults convert`."
        )
        raise InputError(f"'{path}' is not a bag: it has no {METADATA_FILE}. {fix}")
    if path.is_file() and path.suffix == ".bag":
        raise InputError(f"'{path}' is a ROS 1 bag. Convert it first: rosbags-convert --src BAG --dst FOLDER")
    if path.is_file() and path.suffix not in (".db3", ".mcap"):
        raise InputError(f"'{path}' is not a bag. Name a bag's folder, or a .db3 or .mcap file.")


def _unreadable(path: Path, error: Exception) -> InputError:
    cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
    return InputError(
        f"Cannot read the bag '{path}': {cause}. If it was cut short, try `ros2 bag reindex` or `mcap recover`."
    )


def _topic(connections: Sequence[Connection]) -> Topic:
    first = connections[0]
    qos = tuple(
        profile
        for connection in connections
        if isinstance(connection.ext, ConnectionExtRosbag2)
        for profile in connection.ext.offered_qos_profiles
    )
    try:
        has_header, type_hash = _read_definition(first)
    except (TypesysError, KeyError):
        # Without a usable definition the messages can still be copied as bytes.
        return Topic(Stream.of(first.topic, first.msgtype), qos)
    return Topic(Stream(first.topic, first.msgtype, has_header), qos, first.msgdef.data, type_hash)


def _read_definition(connection: Connection) -> tuple[bool, str]:
    """Whether the type starts with a header, and its hash."""
    text = connection.msgdef.data
    definitions = {}
    if connection.msgdef.format == MessageDefinitionFormat.IDL:
        for part in filter(None, text.split("=" * 80 + "\n")):
            definitions.update(get_types_from_idl(part.split("\n", 1)[1] if part.startswith("IDL: ") else part))
    elif text:
        definitions = get_types_from_msg(text, connection.msgtype)
    if connection.msgtype not in definitions:
        raise KeyError(connection.msgtype)
    has_header = types.starts_with_header(connection.msgtype, definitions)
    if connection.digest:
        return has_header, connection.digest
    store = get_typestore(Stores.EMPTY)
    store.register(definitions)
    return has_header, store.hash_rihs01(connection.msgtype)
