import pytest
from samples import CAMERA, LIDAR, SECOND, cloud_bytes, image_bytes, text_bytes

from corruption_injector.bags.topic import Topic
from corruption_injector.messages.message import Stream

THEORA, VIDEO = f"{CAMERA.topic}/theora", f"{CAMERA.topic}/ffmpeg"
OPAQUE = {
    "/lidar/packets": "velodyne_msgs/msg/VelodyneScan",
    "/ouster/lidar_packets": "ouster_sensor_msgs/msg/PacketMsg",
    "/ouster/imu_packets": "ouster_sensor_msgs/msg/PacketMsg",
    THEORA: "theora_image_transport/msg/Packet",
    VIDEO: "ffmpeg_image_transport_msgs/msg/FFMPEGPacket",
    "/rear/video": "foxglove_msgs/msg/CompressedVideo",
    "/can": "can_msgs/msg/Frame",
}
PACKETS = [
    (Topic.offering(Stream(*each, has_header=False), is_latched=False), SECOND, text_bytes("?"))
    for each in OPAQUE.items()
]
SENSORS = [(LIDAR, SECOND, cloud_bytes()), (CAMERA, SECOND, image_bytes())]


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        ("fog", OPAQUE.keys() - {"/can", "/ouster/imu_packets"}),
        ("cutout", {"/lidar/packets", "/ouster/lidar_packets"}),
        (f"cutout, topic: {LIDAR.topic}", {"/lidar/packets"}),
        (f"darkness, topic: {CAMERA.topic}", {THEORA, VIDEO}),
        ("darkness, severity: 0", set()),
        ("delay", set()),
    ],
)
def test_corrupt_names_what_stays_clean(bench, fault, named):
    warnings = bench(SENSORS + PACKETS).run(f"{{type: {fault}}}").ok().err
    assert {topic for topic in OPAQUE if f"{topic} stays clean" in warnings} == named


def test_a_bag_of_packets_alone_says_what_to_record(bench):
    rigged = bench(PACKETS)
    assert "raw packets" in " ".join(rigged.run("{type: cutout}").err.split())
    topics = rigged.cli("info", rigged.bag, "--json").json()["topics"]
    assert {each["name"] for each in topics if not each["problem"]} == {"/can", "/ouster/imu_packets"}
