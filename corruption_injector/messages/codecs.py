"""The codec of each message type: from its bytes to what faults work on, and back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from rosbags.typesys.store import Typestore

from . import cdr, types
from .camera_info import CameraInfo
from .cloud import Cloud
from .cloud_points import encode_points, read_points, write_points
from .compressed_image import CompressedImage
from .content import UnsupportedContentError
from .conventions import PLAIN, Conventions
from .definitions import full_type_name, store_for
from .image import Image
from .label_meta import LabelMeta
from .laser_scan import LaserScan
from .livox import LivoxScan
from .message import Message, Stream
from .object_list import Detections, ObjectList
from .picture import Picture
from .points import PlanarPoints, Points
from .topic_names import META_SUFFIX
from .transforms import Transforms

FieldReader = TypeVar("FieldReader", bound=Callable[[Any], tuple[Any, Callable[[Any], Any]]])


class Decoded(NamedTuple):
    """A message's content, and the function that turns changed content back into its bytes."""

    content: Any
    encode: Callable[[Any], Any]


Decoder = Callable[[Message, Conventions], Decoded]


@dataclass(frozen=True)
class Codec:
    """How one message type is decoded, and the class of the content that comes out."""

    content: type
    decode: Decoder


_CODECS: dict[str, Codec] = {}


def codec_for(stream: Stream) -> Codec | None:
    is_meta = stream.msgtype == types.STRING and stream.topic.endswith(META_SUFFIX)
    return _LABEL_META if is_meta else _CODECS.get(stream.msgtype)


def content_of(stream: Stream) -> type | None:
    """Return the class that a stream's messages decode to, or None if its type has no codec."""
    return found.content if (found := codec_for(stream)) else None


def types_of(content: type) -> tuple[str, ...]:
    """Return the built-in types that decode to this class. A plug-in's are known only once it has loaded."""
    return tuple(msgtype for msgtype in _BUILT_IN if _CODECS[msgtype].content is content)


def is_content(kind: type) -> bool:
    """Whether some codec decodes to this class."""
    return any(kind is each.content for each in (*_CODECS.values(), _LABEL_META))


def decode(message: Message, conventions: Conventions = PLAIN) -> Decoded:
    if (found := codec_for(message.stream)) is None:
        raise UnsupportedContentError(f"{message.msgtype} has no codec")
    return found.decode(message, conventions)


def cloud_of(message: Message) -> Cloud | None:
    """Return the points of a PointCloud2 or a Livox CustomMsg with all their fields. None for other types."""
    if message.msgtype in types.LIVOX_TYPES:
        return LivoxScan.decode(message.data).cloud
    return Cloud.decode(message.data) if message.msgtype == types.POINT_CLOUD else None


def decode_fields(message: Message) -> Decoded:
    """Decode a message of any type into an object with its fields, which may be changed in place."""
    store = _store(message.stream)
    fields = _writable(cdr.deserialize(message.data, message.msgtype, store))
    return Decoded(fields, lambda after: bytes(store.serialize_cdr(after, message.msgtype, little_endian=True)))


def read_fields(message: Message) -> Any:
    """Decode a message of any type into an object with its fields, whose arrays are read-only."""
    return cdr.deserialize(message.data, message.msgtype, _store(message.stream))


def without_padding(message: Message) -> Message:
    """Return a message with zeros between its fields, where DDS leaves whatever its buffer held."""
    try:
        store = _store(message.stream)
    except UnsupportedContentError:
        return message
    with message.naming_errors():
        fields = cdr.deserialize(message.data, message.msgtype, store)
    return message.with_data(bytes(store.serialize_cdr(fields, message.msgtype, little_endian=True)))


def codec(msgtype: str, content: type) -> Callable[[FieldReader], FieldReader]:
    """Register `read(fields)`, so that the faults on `content` work on a message type of your own.

    It returns the content, and a function that takes changed content and returns the fields to send.
    """

    def register(read: FieldReader) -> FieldReader:
        def decode_with_it(message: Message, conventions: Conventions) -> Decoded:
            fields, encode_fields = decode_fields(message)
            found, write = read(fields)
            return Decoded(found, lambda after: encode_fields(write(after)))

        _decoder(content, full_type_name(msgtype))(decode_with_it)
        return read

    return register


def _writable(value: Any) -> Any:
    """Copy the arrays in freshly decoded fields, as views of bytes are read-only. `deepcopy` is far slower."""
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, list):
        return [_writable(each) for each in value]
    for name, field in getattr(value, "__dict__", {}).items():
        if not isinstance(field, float | int | str):
            setattr(value, name, _writable(field))
    return value


def _store(stream: Stream) -> Typestore:
    if stream.definition and (store := store_for(stream.msgtype, stream.definition)):
        return store
    if stream.msgtype not in types.typestore().fielddefs:
        raise UnsupportedContentError(f"the definition of {stream.msgtype} is not known (add --msg-path)")
    return types.typestore()


def _decoder(content: type, *msgtypes: str) -> Callable[[Decoder], Decoder]:
    def register(decoder: Decoder) -> Decoder:
        for msgtype in msgtypes:
            if msgtype in _CODECS:
                raise ValueError(f"{msgtype} already has a codec")
            _CODECS[msgtype] = Codec(content, decoder)
        return decoder

    return register


@_decoder(Points, types.POINT_CLOUD)
def _cloud(message: Message, conventions: Conventions) -> Decoded:
    cloud = Cloud.decode(message.data)
    points = read_points(cloud, conventions)
    return Decoded(points, lambda after: encode_points(cloud, points, after, conventions))


@_decoder(Points, *types.LIVOX_TYPES)
def _livox(message: Message, conventions: Conventions) -> Decoded:
    scan = LivoxScan.decode(message.data)
    points = read_points(scan.cloud, conventions)
    return Decoded(
        points, lambda after: replace(scan, cloud=write_points(scan.cloud, points, after, conventions)).encode()
    )


@_decoder(PlanarPoints, types.LASER_SCAN)
def _scan(message: Message, conventions: Conventions) -> Decoded:
    scan = LaserScan(message.data, conventions)
    return Decoded(scan.points, scan.encode)


@_decoder(Picture, types.IMAGE)
def _image(message: Message, conventions: Conventions) -> Decoded:
    sent = Image.decode(message.data)
    image = replace(sent, encoding="mono16") if conventions.is_camera and sent.encoding == "16UC1" else sent
    picture = image.picture()
    return Decoded(picture, lambda after: image.encode_with(picture, after, sent.encoding))


@_decoder(Picture, types.COMPRESSED_IMAGE)
def _compressed_image(message: Message, conventions: Conventions) -> Decoded:
    sent = CompressedImage.decode(message.data)
    image = replace(sent, format=sent.format.replace("16UC1", "mono16")) if conventions.is_camera else sent
    picture = image.picture()
    return Decoded(
        picture, lambda after: replace(image.with_picture(picture, after), format=sent.format).encode()
    )


@_decoder(ObjectList, types.DETECTIONS_2D, types.DETECTIONS_3D)
def _detections(message: Message, conventions: Conventions) -> Decoded:
    detections = Detections(message.data, message.msgtype)
    return Decoded(detections.objects, detections.encode)


@_decoder(CameraInfo, types.CAMERA_INFO)
def _camera_info(message: Message, conventions: Conventions) -> Decoded:
    return Decoded(CameraInfo.decode(message.data), CameraInfo.encode)


@_decoder(Transforms, types.TF_MESSAGE)
def _transforms(message: Message, conventions: Conventions) -> Decoded:
    return Decoded(Transforms.decode(message.data), Transforms.encode)


_BUILT_IN = tuple(_CODECS)
_LABEL_META = Codec(LabelMeta, lambda message, _: Decoded(LabelMeta.decode(message.data), LabelMeta.encode))
