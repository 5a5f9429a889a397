"""A system's outputs, as a cell stores them."""

import hashlib
import zlib
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

from pydantic import BaseModel, ConfigDict

from corruption_injector.errors import InputError
from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.versioned import VersionedJson

from .distances import BULK_TYPES


class KeptTopic(BaseModel):
    """All the messages of one topic, compressed."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    msgtype: str
    has_header: bool
    definition: str
    times: list[int]
    sizes: list[int]
    packed: bytes

    @classmethod
    def of(cls, messages: Sequence[Message]) -> "KeptTopic":
        stream = messages[0].stream
        return cls(
            msgtype=stream.msgtype,
            has_header=stream.has_header,
            definition=stream.definition,
            times=[each.time for each in messages],
            sizes=[len(each.data) for each in messages],
            packed=zlib.compress(b"".join(each.data for each in messages), 1),
        )

    def messages(self, topic: str) -> list[Message]:
        stream = Stream(topic, self.msgtype, self.has_header, self.definition)
        try:
            data = zlib.decompressobj().decompress(self.packed, sum(self.sizes) + 1)
        except zlib.error as error:
            raise InputError(f"the stored messages of {topic} are damaged") from error
        spans = pairwise(accumulate(self.sizes, initial=0))
        return [
            Message(stream, time, data[start:end])
            for time, (start, end) in zip(self.times, spans, strict=False)
        ]


class KeptAnswers(VersionedJson):
    """The content of a cell's answers.json: a command's detections, from which `report` draws its pictures."""

    topics: dict[str, KeptTopic]


def digest(messages: Iterable[Message]) -> str:
    """Return a checksum of what was said and when. Stamps are left out, as they may be the wall clock's."""
    checksum = hashlib.sha256()
    for message in messages:
        checksum.update(b"%d\0%b" % (message.time, message.body))
    return checksum.hexdigest()[:16]


def slimmed(message: Message) -> Message:
    """Return a cloud or an image with a checksum in place of its content, and any other message as it is."""
    if message.msgtype not in BULK_TYPES:
        return message
    stamp, empty_frame = message.data[:12], bytes(4)
    return message.with_data(stamp + empty_frame + hashlib.sha256(message.body).digest())
