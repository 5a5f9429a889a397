"""A made-up recording of the CARLA ROS bridge, from its documented topics and layouts.

The ego stands at (50, 20) and faces the map's y. Each actor is given by where it is from there.
"""

import numpy as np
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from samples import MS, SECOND, STORE, header, image_bytes, to_bytes, wire, write_bag

from corruption_injector.geometry.pinhole import BODY_FROM_OPTICAL
from corruption_injector.geometry.transform import Transform
from corruption_injector.messages import types
from corruption_injector.messages.camera_info import CameraInfo
from corruption_injector.messages.cdr import Header, encode_clock
from corruption_injector.messages.cloud import Cloud
from corruption_injector.messages.image import Image
from corruption_injector.messages.message import Stream
from corruption_injector.messages.transforms import Edge, Transforms

EGO, PREFIX = Transform.from_yaw(np.pi / 2, (50, 20, 0)), "/carla/ego_vehicle"
LIDAR_HEIGHT, CAMERA_HEIGHT, FRAMES, START = 2.4, 2.0, 8, 30 * SECOND
CAR, WALKER = (6, (4.5, 1.8, 1.5)), (4, (0.4, 0.4, 1.8))
# By id: kind, and ahead and left of the ego.
ACTORS = {
    1: (CAR, 0, 0),
    2: (CAR, 15, 0),
    3: (WALKER, 10, 3),
    4: (CAR, 30, -10),
    5: (CAR, 80, 20),
    6: (CAR, -200, 0),
}
ON_LIDAR, BEHIND_A_WALL, BEYOND_LIDAR = (2, 3), 4, 5
OBJECT = """std_msgs/Header header
uint32 id
uint8 detection_level
bool object_classified
geometry_msgs/Pose pose
geometry_msgs/Twist twist
geometry_msgs/Accel accel
geometry_msgs/Polygon polygon
shape_msgs/SolidPrimitive shape
uint8 classification
uint8 classification_certainty
uint32 classification_age
"""
ARRAY = "derived_object_msgs/msg/ObjectArray"
ACTOR_LIST = "carla_msgs/msg/CarlaActorList"
INTRINSICS = np.array([[80.0, 0, 80], [0, 80, 60], [0, 0, 1]])


def objects_bytes(stamp, ids, distribution=Stores.ROS2_HUMBLE):
    store = get_typestore(distribution)
    store.register(get_types_from_msg(OBJECT, "derived_object_msgs/msg/Object"))
    store.register(get_types_from_msg("std_msgs/Header header\nObject[] objects", ARRAY))
    still, nothing = wire("geometry_msgs/msg/Vector3", 0, 0, 0), wire("geometry_msgs/msg/Polygon", [])
    actors = []
    for number in ids:
        (code, size), ahead, left = ACTORS[number]
        place = EGO.apply(np.array([ahead, left, size[2] / 2 if code == 4 else 0]))
        turn = wire("geometry_msgs/msg/Quaternion", *EGO.quaternion)
        shape = (1, np.array(size), *([nothing] if distribution == Stores.ROS2_HUMBLE else []))
        actors.append(
            store.types["derived_object_msgs/msg/Object"](
                *(header(stamp + 37 * MS, "map"), number, 0, True),
                wire("geometry_msgs/msg/Pose", wire("geometry_msgs/msg/Point", *place), turn),
                wire(
                    "geometry_msgs/msg/Twist",
                    wire("geometry_msgs/msg/Vector3", 0, 3.0 * (number == 2), 0),
                    still,
                ),
                *(wire("geometry_msgs/msg/Accel", still, still), nothing),
                *(store.types["shape_msgs/msg/SolidPrimitive"](*shape), code, 255, 1),
            )
        )
    return bytes(store.serialize_cdr(store.types[ARRAY](header(stamp, "map"), actors), ARRAY))


def actor_list_bytes(blueprints):
    """From blueprint names by actor id."""
    store, info = get_typestore(Stores.EMPTY), "carla_msgs/msg/CarlaActorInfo"
    store.register(get_types_from_msg("uint32 id\nuint32 parent_id\nstring type\nstring rolename", info))
    store.register(get_types_from_msg("CarlaActorInfo[] actors", ACTOR_LIST))
    actors = [store.types[info](number, 0, name, "autopilot") for number, name in blueprints.items()]
    return bytes(store.serialize_cdr(store.types[ACTOR_LIST](actors), ACTOR_LIST))


def scan(half=None):
    """The road, also under the hidden car, and the near faces of what the LiDAR sees."""
    angles, ranges = np.meshgrid(np.linspace(-np.pi, np.pi, 180, endpoint=False), np.linspace(4, 40, 30))
    parts = [
        np.column_stack(
            [(ranges * np.cos(angles)).ravel(), (ranges * np.sin(angles)).ravel(), 0 * angles.ravel()]
        )
    ]
    for (_, (length, width, height)), ahead, left in (ACTORS[number] for number in ON_LIDAR):
        across, up = np.meshgrid(np.linspace(-0.4, 0.4, 5) * width, np.linspace(0.3, 0.9, 4) * height)
        parts.append(
            np.column_stack([np.full(20, ahead - length / 2 - 0.001), left + across.ravel(), up.ravel()])
        )
    parts.append([(2, 0, 1)])  # the ego's own bonnet
    xyz = np.vstack(parts) - (0, 0, LIDAR_HEIGHT)
    xyz = xyz if half is None else xyz[(xyz[:, 0] > 0) == half]
    return np.column_stack([xyz, np.full(len(xyz), 0.8)]).astype("<f4")


def cloud(stamp, sensor, table, names):
    records = np.ascontiguousarray(table, "<f4").view([(name, "<f4") for name in names.split()])[:, 0]
    return Cloud.from_records(Header(stamp, f"ego_vehicle/{sensor}"), records).encode()


def depth_bytes(stamp):
    """Open country, but for a wall 20 m away that fills the right of the view."""
    depths = np.full((120, 160), 1000, "<f4")
    depths[:, 95:] = 20
    image = Image(
        Header(stamp, "ego_vehicle/depth_front"), 120, 160, "32FC1", 0, 640, depths.view(np.uint8).ravel()
    )
    return image.encode()


def write_carla(
    path,
    *,
    without=(),
    objects_topic=f"{PREFIX}/objects",
    distribution=Stores.ROS2_HUMBLE,
    log_offset=0,
    is_partial=False,
    blueprints=None,
):
    """The objects and tf of a step are recorded after its sensors, as can happen."""
    optical = Transform(BODY_FROM_OPTICAL.rotation, np.array([0, 0, CAMERA_HEIGHT]))
    mounts = {
        "lidar": Transform.from_yaw(0, (0, 0, LIDAR_HEIGHT)),
        "rgb_front": optical,
        "depth_front": optical,
    }
    ids = [number for number in ACTORS if number != 1 or objects_topic == "/carla/objects"]
    messages = []
    for step in range(FRAMES):
        now = START + step * 50 * MS
        edges = [
            Edge.of(Header(now, "ego_vehicle"), f"ego_vehicle/{name}", mount) for name, mount in mounts.items()
        ]
        points = scan(step % 2 == 0 if is_partial else None)
        radar = [[15, 0, 0, 15, 3, 0, 0]]
        contents = {
            ("/clock", types.CLOCK): encode_clock(now),
            (f"{PREFIX}/lidar", types.POINT_CLOUD): cloud(now, "lidar", points, "x y z intensity"),
            (f"{PREFIX}/semantic_lidar", types.POINT_CLOUD): cloud(now, "lidar", points, "x y z CosAngle"),
            (f"{PREFIX}/radar_front", types.POINT_CLOUD): cloud(
                now, "radar_front", radar, "x y z Range Velocity AzimuthAngle ElevationAngle"
            ),
            (f"{PREFIX}/rgb_front/image", types.IMAGE): image_bytes(
                np.full((120, 160, 4), 90, np.uint8), "bgra8", now
            ),
            (f"{PREFIX}/depth_front/image", types.IMAGE): depth_bytes(now),
            **{
                (f"{PREFIX}/{name}/camera_info", types.CAMERA_INFO): CameraInfo.rectified(
                    Header(now, f"ego_vehicle/{name}"), 120, 160, INTRINSICS
                ).encode()
                for name in ("rgb_front", "depth_front")
            },
            (f"{PREFIX}/speedometer", "std_msgs/msg/Float32"): to_bytes(
                STORE.types["std_msgs/msg/Float32"](0.0)
            ),
            (objects_topic, ARRAY): objects_bytes(now, ids, distribution),
            ("/tf", types.TF_MESSAGE): Transforms(
                (Edge.of(Header(now, "map"), "ego_vehicle", EGO), *edges)
            ).encode(),
        }
        for order, ((topic, msgtype), data) in enumerate(contents.items()):
            if not any(word in topic for word in without):
                messages.append((Stream.of(topic, msgtype), log_offset + now + order * MS, data))
    if blueprints:
        messages.append(
            (Stream.of("/carla/actor_list", ACTOR_LIST), messages[-1][1], actor_list_bytes(blueprints))
        )
    return write_bag(path, messages)
