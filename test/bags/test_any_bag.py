"""Other people's bags, judged by other people's readers."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from io import BytesIO

import pytest
import yaml
import zstandard
from mcap.reader import make_reader
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags.highlevel import AnyReader
from rosbags.rosbag1 import Writer as Ros1Writer
from rosbags.typesys import Stores, get_typestore
from samples import (
    LIDAR,
    MS,
    ROOT,
    SECOND,
    TEXT,
    cloud_bytes,
    contents,
    engine_for,
    payloads,
    random_points,
    read_bag,
    shared,
    text_bytes,
    write_bag,
)

from corruption_injector.bags.reader import open_bag
from corruption_injector.bags.storage import base
from corruption_injector.engine.ledger import read_ledger
from corruption_injector.messages.message import Message, Stream

ROS1 = (
    *("raspicam_aruco", "ros_numpy_types", "spot_compressed", "spot_compressed_depth", "spot_raw"),
    *("tilt_laser", "turtlesim_lz4", "xyzir_one_cloud"),
)
ROS2_SQLITE = ("empty_bag", "rosout_db3_zstd", "split_db3", "tf_example", "velodyne_vlp16_packets")
ROS2_MCAP = ("nav2_turtlebot.mcap", "service_events_mcap", "soccer_goal.mcap")
HUMBLE = get_typestore(Stores.ROS2_HUMBLE)
SCANS = [
    (LIDAR.topic, SECOND + index * MS, cloud_bytes(random_points(seed=index), SECOND + index))
    for index in range(60)
]


def by_rosbags(path):
    with AnyReader([path], default_typestore=HUMBLE) as reader:
        return [(each.topic, time, bytes(data)) for each, time, data in reader.messages()]


def by_mcap(path):
    with (next(path.glob("*.mcap")) if path.is_dir() else path).open("rb") as file:
        return [
            (channel.topic, each.log_time, each.data) for _, channel, each in make_reader(file).iter_messages()
        ]


def qos_of(path):
    with open_bag(path) as bag:
        return [(topic.name, topic.msgtype, topic.qos) for topic in bag.topics]


def copied(cli, source, out):
    before = contents(source.parent)
    assert cli("info", source, "--json").json()["messages"] == len(read_bag(source))
    cli("info", source).ok()
    cli("corrupt", source, out, "--fault=drop:0").ok()
    assert contents(source.parent) == before
    assert qos_of(out) == qos_of(source)
    return out


@pytest.mark.parametrize("name", [*ROS2_SQLITE, *ROS2_MCAP])
def test_every_ros2_payload_and_log_time_comes_out_identical(cli, tmp_path, name):
    source = shared(f"data/bags/ros2/{name}")
    expected = by_mcap(source) if name in ROS2_MCAP else by_rosbags(source)
    if name == "soccer_goal.mcap":
        expected = [(topic, time, zstandard.decompress(data)) for topic, time, data in expected]
    assert sorted(by_rosbags(copied(cli, source, tmp_path / "out"))) == sorted(expected)
    cli("convert", source, tmp_path / "out.mcap").ok()
    assert sorted(by_mcap(tmp_path / "out.mcap")) == sorted(expected)
    assert qos_of(tmp_path / "out.mcap") == qos_of(source)


def plain(value):
    if hasattr(value, "__msgtype__"):
        return {
            name.lower(): plain(each)
            for name, each in vars(value).items()
            if name not in ("seq", "__msgtype__") and not (name.isupper() and len(name) > 1)
        }
    return (
        list(map(plain, value))
        if isinstance(value, list)
        else value.tobytes()
        if hasattr(value, "tobytes")
        else repr(value)
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ROS1)
def test_ros1_messages_keep_every_field(cli, tmp_path, name):
    def decoded(path):
        with AnyReader([path]) as reader:
            rows = [
                ("/" + each.topic.lstrip("/"), time, plain(reader.deserialize(data, each.msgtype)))
                for each, time, data in reader.messages()
            ]
        return sorted(rows, key=lambda row: row[:2])

    source = shared(f"data/bags/ros1/{name}.bag")
    assert decoded(copied(cli, source, tmp_path / "out")) == decoded(source)


def test_a_ros1_mcap_is_described_and_corrupted_in_its_own_layout(cli, tmp_path):
    source = shared("data/bags/ros1/ouster_os1_ros1_profile.mcap")
    survey = cli("info", copied(cli, source, tmp_path / "clean"), "--json").json()
    topics = {topic["name"]: topic for topic in survey["topics"]}
    cloud = topics["/os1_cloud_node/points"]
    assert cloud["layout"].startswith(
        "64x2048 points of 48 bytes: x:float32@0 y:float32@4 z:float32@8 intensity:float32@16"
    )
    assert (cloud["rate_hz"], topics["/tf_static"]["latched"]) == (pytest.approx(10, abs=0.2), True)
    assert {"parent": "os1_sensor", "child": "os1_lidar", "static": True} in survey["tf"]
    assert "fog" in cloud["faults"]
    assert "shear" not in cloud["faults"]
    cli("corrupt", source, tmp_path / "foggy", f"--fault=fog@{cloud['name']}").ok()
    assert cli("info", tmp_path / "foggy", "--json").json()["injected"] == {"fog": {"applied": 2}}


@pytest.mark.parametrize("name", ["ros_numpy_types", "spot_raw", "tilt_laser"])
@pytest.mark.slow
def test_info_lists_a_fault_exactly_where_corrupt_accepts_it(cli, tmp_path, name):
    source = shared(f"data/bags/ros1/{name}.bag")
    sensors = [topic for topic in cli("info", source, "--json").json()["topics"] if topic["layout"]]
    assert any({"fog", "cutout", "defocus", "beam_loss"} & {*topic["faults"]} for topic in sensors)
    for topic in sensors:
        for fault in ("fog", "cutout", "defocus", "beam_loss"):
            status = cli(
                "corrupt", source, tmp_path / "out", f"--fault={fault}@{topic['name']}", "--force"
            ).status
            assert (status == 0) == (fault in topic["faults"]), (fault, topic["name"])


def as_sqlite(folder):
    return write_bag(folder / "bag", [(LIDAR, time, data) for _, time, data in SCANS]) / "bag.db3"


def as_mcap(folder, **options):
    with (folder / "bag.mcap").open("wb") as file:
        writer = McapWriter(file, chunk_size=20_000, **options)
        writer.start("ros2")
        channel = writer.register_channel(
            LIDAR.topic, "cdr", writer.register_schema(LIDAR.msgtype, "ros2msg", b"")
        )
        for _, time, data in SCANS:
            writer.add_message(channel, time, data, time)
        writer.finish()
    return folder / "bag.mcap"


def as_ros1(folder, compression=None):
    writer, noetic = Ros1Writer(folder / "bag.bag"), get_typestore(Stores.ROS1_NOETIC)
    writer.chunk_threshold = 20_000
    if compression:
        writer.set_compression(compression)
    with writer:
        connection = writer.add_connection(LIDAR.topic, LIDAR.msgtype, typestore=noetic)
        for _, time, data in SCANS:
            writer.write(connection, time, HUMBLE.cdr_to_ros1(data, LIDAR.msgtype))
    return folder / "bag.bag"


WRITERS = {
    "sqlite3": as_sqlite,
    "mcap zstd": as_mcap,
    "mcap lz4": lambda folder: as_mcap(folder, compression=CompressionType.LZ4),
    "mcap plain": lambda folder: as_mcap(folder, compression=CompressionType.NONE),
    "mcap unchunked": lambda folder: as_mcap(folder, use_chunking=False),
    "ros1": as_ros1,
    "ros1 bz2": lambda folder: as_ros1(folder, Ros1Writer.CompressionFormat.BZ2),
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
@pytest.mark.slow
def test_a_file_that_is_cut_anywhere_gives_its_whole_messages_or_a_plain_refusal(cli, tmp_path, write):
    whole = write(tmp_path).read_bytes()
    (tmp_path / "cut").mkdir()
    cut, counts = tmp_path / "cut/bag_0.db3", []
    for length in (*range(0, len(whole), len(whole) // 23), len(whole) - 1, len(whole)):
        cut.write_bytes(whole[:length])
        said = cli("convert", cut.parent, tmp_path / "out", "--force")
        saved = read_bag(tmp_path / "out") if said.status == 0 else []
        assert saved == SCANS[: len(saved)]
        assert (
            f"{len(saved)} whole messages were saved" in said.err
            or "Cannot read the bag" in said.err
            or length == len(whole)
        )
        counts.append(len(saved))
    assert counts == sorted(counts)
    assert (counts[-1], counts[-2] >= 40, counts[21] > 0) == (60, True, True)


def test_messages_that_a_crash_left_in_the_write_ahead_log_are_read_and_the_files_left_alone(tmp_path):
    path = as_sqlite(tmp_path)
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute(
            "INSERT INTO messages (topic_id, timestamp, data) VALUES (1, ?, ?)", (9 * SECOND, b"late")
        )
        database.commit()
        crashed = shutil.copytree(
            path.parent, tmp_path / "crashed", ignore=shutil.ignore_patterns("*.yaml", "*-shm")
        )
    before = contents(crashed)
    assert read_bag(crashed) == [*SCANS, (LIDAR.topic, 9 * SECOND, b"late")]
    assert contents(crashed) == before


def test_a_chunk_that_fails_its_checksum_is_an_error_and_never_data(cli, tmp_path):
    path = as_mcap(tmp_path, compression=CompressionType.NONE)
    data = bytearray(path.read_bytes())
    data[5000] ^= 1
    path.write_bytes(data)
    refusal = cli("convert", path, tmp_path / "out")
    assert (refusal.status, "fails its checksum" in refusal.err, "mcap recover" in refusal.err) == (
        2,
        True,
        True,
    )


@pytest.mark.parametrize(
    ("change", "lost", "warning"),
    [
        (lambda bag: (bag / "metadata.yaml").unlink(), 0, "its 5 files are read as one bag"),
        (lambda bag: (bag / "metadata.yaml").write_text("rosbag2_bagfile_inf"), 0, "metadata.yaml is damaged"),
        (lambda bag: (bag / "wbag_4.db3").unlink(), 1, "wbag_4.db3 is missing"),
        (lambda bag: (bag / "wbag_4.db3").write_bytes(b""), 1, "wbag_4.db3': it is empty"),
        (lambda bag: os.truncate(bag / "wbag_4.db3", 100), 1, "Its last file is left out"),
    ],
)
def test_a_split_bag_gives_what_is_left_of_it(cli, tmp_path, change, lost, warning):
    source = shared("data/bags/ros2/split_db3")
    bag = shutil.copytree(source, tmp_path / "bag", copy_function=shutil.copyfile)
    bag.chmod(0o755)
    change(bag)
    assert warning in cli("convert", bag, tmp_path / "out").ok().err
    assert len(read_bag(tmp_path / "out")) == 6074 - lost * len(read_bag(source / "wbag_4.db3"))


def test_a_message_past_the_limit_is_refused_before_it_is_unpacked(cli, tmp_path):
    packed = BytesIO()
    with zstandard.ZstdCompressor().stream_writer(packed, closefd=False) as stream:
        for _ in range(8):
            stream.write(bytes(base.MAX_MESSAGE_BYTES // 4))
    refusal = cli("convert", write_bag(tmp_path / "bag", [(TEXT, 1, packed.getvalue())]), tmp_path / "out")
    assert (refusal.status, "the limit is 128 MiB" in refusal.err) == (2, True)


def test_a_users_msg_files_give_an_unknown_type_its_stamp_and_its_definition(cli, tmp_path):
    source, topic = shared("data/bags/ros2/velodyne_vlp16_packets"), "/velodyne_packets"
    folder = tmp_path / "src/velodyne_msgs/msg"
    folder.mkdir(parents=True)
    scan = "# A comment\r\n\r\nuint8 KIND = 1\r\nstd_msgs/Header header\r\nVelodynePacket[] packets"
    (folder / "VelodyneScan.msg").write_bytes(scan.encode("utf-8-sig"))
    assert "needs velodyne_msgs/msg/VelodynePacket" in cli("info", source, "--msg-path", tmp_path / "src").err
    (folder / "VelodynePacket.msg").write_text("builtin_interfaces/Time stamp\nuint8[1206] data\n")
    assert cli("corrupt", source, tmp_path / "out.mcap", "--fault=stamp_offset").status == 2
    cli("corrupt", source, tmp_path / "out.mcap", "--fault=stamp_offset", "--msg-path", tmp_path / "src").ok()
    stream = Stream(topic, "", has_header=True)
    (before, after) = (
        Message(stream, 0, payloads(bag, topic)[0]).stamp for bag in (source, tmp_path / "out.mcap")
    )
    assert after - before == 100 * MS
    with AnyReader([tmp_path / "out.mcap"]) as reader:
        connection, _, data = next(row for row in reader.messages() if row[0].topic == topic)
        assert len(reader.deserialize(data, connection.msgtype).packets) > 10


def test_a_single_mcap_file_carries_its_definitions_scenario_and_ledger(cli, drive_bag, tmp_path):
    out = tmp_path / "out.mcap"
    cli("corrupt", drive_bag, out, "--fault=delay@/lidar/points", "--fault=fog").ok()
    with out.open("rb") as file:
        reader = make_reader(file)
        assert all(
            schema.encoding == "ros2msg" and schema.data for schema in reader.get_summary().schemas.values()
        )
        metadata = yaml.safe_load(next(reader.iter_metadata()).metadata["serialized_metadata"])
    assert "type: fog" in metadata["custom_data"]["sensor_faults_scenario"]
    cli("corrupt", drive_bag, tmp_path / "again", "--ledger", out, "--storage=mcap").ok()
    assert read_bag(tmp_path / "again", LIDAR.topic) == read_bag(out, LIDAR.topic)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["again", "out.mcap"]


def test_keep_clean_adds_the_faulted_topics_as_they_were(cli, drive_bag, tmp_path):
    faults = "--fault=fog@/camera/left/image_raw", "--fault=drop@/lidar/points"
    cli("corrupt", drive_bag, tmp_path / "out", *faults, "--keep-clean").ok()
    kept = [row for row in read_bag(tmp_path / "out") if row[0].startswith("/clean/")]
    names = "/camera/left/image_raw", "/camera/left/camera_info", "/lidar/points"
    assert kept == [(f"/clean{topic}", *rest) for topic, *rest in read_bag(drive_bag) if topic in names]


@pytest.mark.slow
def test_clean_copies_keep_their_place_however_far_reading_runs_ahead(cli, drive_bag, tmp_path):
    for jobs in "13":
        cli("corrupt", drive_bag, tmp_path / jobs / "bag", "--fault=fog", "--keep-clean", "--jobs", jobs).ok()
    assert (tmp_path / "1/bag/bag.db3").read_bytes() == (tmp_path / "3/bag/bag.db3").read_bytes()


def test_any_number_of_processes_gives_the_same_bag(cli, drive_bag, tmp_path):
    faults = (
        "{type: fog}",
        "{type: stuck_frame, every: 0.8s, duration: 0.3s}",
        "{type: gaussian_noise_lidar}",
        "{type: shear}",
        "{type: calibration_vibration, start: 0.5s, duration: 0.4s}",
        "{type: delay, start: 1s, params: {jitter: 90ms}}",
    )
    (tmp_path / "s.yaml").write_text(f"faults: [{', '.join(faults)}]")
    for jobs in (1, 5):
        cli("corrupt", drive_bag, tmp_path / f"{jobs}", "--scenario", tmp_path / "s.yaml", "--jobs", jobs).ok()
    assert read_bag(tmp_path / "1") == read_bag(tmp_path / "5")
    engine, _ = engine_for(f"[{', '.join(faults)}]")
    with open_bag(drive_bag) as bag:
        one_by_one = [
            out for each in bag.messages() for out in engine.process(each.stream, each.data, each.time)
        ]
    expected = sorted((out.stream.topic, out.time, out.data) for out in one_by_one + engine.drain())
    assert sorted(row for row in read_bag(tmp_path / "5") if not row[0].startswith("/injector/")) == expected
    sequence = [record.sequence for record in read_ledger(tmp_path / "5/ledger.jsonl")]
    assert sequence == list(range(len(sequence)))


@pytest.mark.parametrize("out", ["out", "out.mcap"])
def test_a_full_disk_leaves_nothing(drive_bag, tmp_path, out):
    """A limit on file size fails a write just as a full disk does."""
    limited = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (5 << 20, 5 << 20))\n"
    limited += "import robustness_monitor.__main__"
    done = subprocess.run(
        [sys.executable, "-c", limited, "convert", drive_bag, tmp_path / out],
        capture_output=True,
        text=True,
        cwd=ROOT,
    )
    assert (done.returncode, done.stderr.count("\n"), list(tmp_path.iterdir())) == (2, 1, [])


def test_what_a_kill_leaves_is_hidden_and_refused(cli, tmp_path):
    script = (
        "import os, sys, pathlib; from corruption_injector.bags.writer import create_bag\n"
        "with create_bag(pathlib.Path(sys.argv[1])): os.kill(os.getpid(), 9)"
    )
    assert (
        subprocess.run([sys.executable, "-c", script, tmp_path / "out"], cwd=ROOT).returncode == -signal.SIGKILL
    )
    (left,) = tmp_path.iterdir()
    assert left.name.startswith(".partial-")
    assert "an interrupted command left" in cli("info", left / "out").err


def test_names_from_a_bag_cannot_steer_the_terminal(cli, tmp_path):
    stream = Stream.of("/a\x1b[2J[red]b", TEXT.msgtype)
    shown = cli("info", write_bag(tmp_path / "bag", [(stream, 1, text_bytes(""))])).ok().out
    assert "/a?[2J[red]b" in shown
