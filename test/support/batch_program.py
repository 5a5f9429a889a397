"""A user's program: BAG OUT and what to leave there. It sees the car in half a scan or more."""

import json
import random
import sys
import time
from pathlib import Path

from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

bag, out, given = Path(sys.argv[1]), Path(sys.argv[2]), dict(word.partition("=")[::2] for word in sys.argv[3:])
with AnyReader([bag], default_typestore=get_typestore(Stores.LATEST)) as reader:
    scans = [
        reader.deserialize(data, each.msgtype) for each, _, data in reader.messages() if "points" in each.topic
    ]
    topics = [each.topic for each in reader.connections]
fewest = min((scan.width for scan in scans), default=0)
if fewest < 300 and "die" in given:
    sys.exit("too thin a scan")
if fewest < 300 and "hang" in given:
    time.sleep(600)
if "metrics" in given:
    points = fewest * float(given["metrics"] or 1) + random.gauss(0, float(given.get("noise", 0)))
    found = (
        {"points": points, "has_old_objects": "/objects" in topics}
        if fewest >= 300 or "forget" not in given
        else {"other": 1}
    )
    if fewest < 300 and "erratic" in given:
        found["points"] = random.choice((1, 70))
    (out / "metrics.json").write_text(json.dumps(found))
if "poses" in given:
    stamps = (scan.header.stamp.sec + scan.header.stamp.nanosec / 1e9 for scan in scans)
    rows = (f"{stamp:.3f} {step * fewest / 1000} 0 0 0 0 0 1\n" for step, stamp in enumerate(stamps))
    (out / "poses.tum").write_text("".join(rows))
if "objects" in given:
    sys.path.append(str(Path(__file__).parent))
    from monitoring import car, objects
    from samples import SECOND, write_bag

    from corruption_injector.messages import types
    from corruption_injector.messages.message import Stream

    stream, messages = Stream.of("/objects", types.DETECTIONS_3D), []
    for scan in scans:
        stamp = scan.header.stamp.sec * SECOND + scan.header.stamp.nanosec
        logged = time.time_ns() if given["objects"] == "now" else stamp + int(given.get("late", 0))
        messages.append((stream, logged, car(stamp) if scan.width >= 500 else objects(stamp)))
    write_bag(out / "my results", messages)
