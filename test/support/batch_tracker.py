"""A user's tracker: BAG OUT and `steady`, `fickle` or `nameless`. It always finds the one labelled car.

The car gets a new id after a lost scan, and if it is fickle, in each thin one.
"""

import sys
from pathlib import Path

from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import Writer

bag, out, behaviour = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
with AnyReader([bag]) as reader, Writer(out / "tracks", version=8) as writer:
    heard = [(each.topic, reader.deserialize(data, each.msgtype)) for each, _, data in reader.messages()]
    answer = next(message for topic, message in heard if topic == "/labels")
    tracks = writer.add_connection("/tracks", answer.__msgtype__, typestore=reader.typestore)
    number, last = 0, 0
    for scan in (message for topic, message in heard if topic == "/lidar/points"):
        stamp = scan.header.stamp.sec * 10**9 + scan.header.stamp.nanosec
        number, last = number + (stamp > last + 10**8 or (scan.width < 500 and behaviour == "fickle")), stamp
        answer.header, answer.detections[0].id = scan.header, "" if behaviour == "nameless" else str(number)
        writer.write(tracks, stamp, reader.typestore.serialize_cdr(answer, answer.__msgtype__))
