"""A made-up nuScenes folder with what the public samples lack: radar, sweeps, several scenes and motion.

nuscenes-devkit opens it. The ego drives along the map's y at 10 m/s, past a parked car and behind a moving one.
"""

import json
from itertools import pairwise

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

START = 1_532_000_000_000_000  # microseconds
SPEED, LEAD_SPEED = 10.0, 12.0
KEYFRAMES, SWEEPS_BETWEEN = 3, 4
RADAR_FIELDS = [
    "x",
    "y",
    "z",
    "dyn_prop",
    "id",
    "rcs",
    "vx",
    "vy",
    "vx_comp",
    "vy_comp",
    "is_quality_valid",
    "ambig_state",
    "x_rms",
    "y_rms",
    "invalid_state",
    "pdh0",
    "vx_rms",
    "vy_rms",
]
RADAR_SIZES, RADAR_TYPES = (
    ["4", "4", "4", "1", "2", "4", "4", "4", "4", "4", "1", "1", "1", "1", "1", "1", "1", "1"],
    ["F", "F", "F", "I", "I", "F", "F", "F", "F", "F", "I", "I", "I", "I", "I", "I", "I", "I"],
)
RADAR_POINT = np.dtype(
    [(n, f"<{t.lower()}{s}") for n, t, s in zip(RADAR_FIELDS, RADAR_TYPES, RADAR_SIZES, strict=True)]
)
NORTH = Rotation.from_euler("z", 90, degrees=True)
# By channel: modality, place and turn on the vehicle, and microseconds from the LiDAR's stamp.
SENSORS = {
    "LIDAR_TOP": ("lidar", (0.9, 0, 1.8), Rotation.from_euler("z", -90, degrees=True), 0),
    "CAM_FRONT": ("camera", (1.7, 0, 1.5), Rotation.from_quat((-0.5, 0.5, -0.5, 0.5)), -43_000),
    "RADAR_FRONT": ("radar", (3.4, 0, 0.5), Rotation.identity(), 11_000),
}
INTRINSICS = [[200.0, 0, 160], [0, 200, 90], [0, 0, 1]]
POINTS_ON_A_BOX = 50


def ego_place(seconds):
    return np.array([100, 200 + SPEED * seconds, 0])


def box_centres(seconds):
    return {"parked": np.array([96, 225, 0.8]), "lead": np.array([100, 215 + LEAD_SPEED * seconds, 0.8])}


def w_first(rotation):
    return np.roll(rotation.as_quat(), 1).tolist()


def write_nuscenes(root, scenes=("scene-0001", "scene-0002")):
    tables = {
        "category": [{"token": "car", "name": "vehicle.car", "description": ""}],
        "attribute": [
            {"token": name, "name": f"vehicle.{name}", "description": ""} for name in ("parked", "moving")
        ],
        "visibility": [{"token": "4", "level": "v80-100", "description": ""}],
        "log": [
            {
                "token": "log",
                "logfile": "",
                "vehicle": "",
                "date_captured": "",
                "location": "singapore-onenorth",
            }
        ],
        "map": [
            {"token": "map", "category": "semantic_prior", "filename": "maps/map.png", "log_tokens": ["log"]}
        ],
        "sensor": [{"token": name, "channel": name, "modality": kind} for name, (kind, *_) in SENSORS.items()],
        "calibrated_sensor": [
            {
                "token": name,
                "sensor_token": name,
                "translation": place,
                "rotation": w_first(turn),
                "camera_intrinsic": INTRINSICS if kind == "camera" else [],
            }
            for name, (kind, place, turn, _) in SENSORS.items()
        ],
        **{
            name: [] for name in ("scene", "sample", "sample_data", "ego_pose", "instance", "sample_annotation")
        },
    }
    for number, name in enumerate(scenes):
        _add_scene(root, tables, name, START + number * 10**9)
    _save(root / "maps/map.png", cv2.imencode(".png", np.zeros((4, 4), np.uint8))[1].tobytes())
    for name, rows in tables.items():
        _save(root / f"v1.0-mini/{name}.json", json.dumps(rows, indent=1).encode())
    return root


def _add_scene(root, tables, scene, start):
    samples = _linked(
        [
            {"token": f"{scene}-{index}", "timestamp": start + index * 500_000, "scene_token": scene}
            for index in range(KEYFRAMES)
        ]
    )
    tables["sample"] += samples
    ends = {"first_sample_token": samples[0]["token"], "last_sample_token": samples[-1]["token"]}
    tables["scene"].append(
        {"token": scene, "name": scene, "log_token": "log", "nbr_samples": KEYFRAMES, **ends}
    )
    for track in ("parked", "lead"):
        boxes = _linked([_annotation(scene, track, sample, start) for sample in samples])
        ends = {"first_annotation_token": boxes[0]["token"], "last_annotation_token": boxes[-1]["token"]}
        tables["instance"].append({"token": f"{scene}-{track}", "category_token": "car", **ends})
        tables["sample_annotation"] += boxes
    for channel, (kind, _, _, offset) in SENSORS.items():
        rows = []
        for step in range((KEYFRAMES - 1) * (SWEEPS_BETWEEN + 1) + 1):
            stamp, is_key = start + step * 100_000 + offset, step % (SWEEPS_BETWEEN + 1) == 0
            token, seconds = f"{channel}-{stamp}", (stamp - start) / 1e6
            suffix = {"lidar": "pcd.bin", "camera": "jpg", "radar": "pcd"}[kind]
            filename = f"{'samples' if is_key else 'sweeps'}/{channel}/{token}.{suffix}"
            _save(root / filename, _content(channel, seconds, step))
            pose = {"translation": ego_place(seconds).tolist(), "rotation": w_first(NORTH)}
            tables["ego_pose"].append({"token": token, "timestamp": stamp, **pose})
            rows.append(
                {
                    "token": token,
                    "sample_token": samples[-(-step // (SWEEPS_BETWEEN + 1))]["token"],
                    "ego_pose_token": token,
                    "calibrated_sensor_token": channel,
                    "timestamp": stamp,
                    "is_key_frame": is_key,
                    "filename": filename,
                    "fileformat": suffix[:3],
                    "height": 180 * (kind == "camera"),
                    "width": 320 * (kind == "camera"),
                }
            )
        tables["sample_data"] += _linked(rows)


def _annotation(scene, track, sample, start):
    return {
        "token": f"{sample['token']}-{track}",
        "sample_token": sample["token"],
        "instance_token": f"{scene}-{track}",
        "visibility_token": "4",
        "attribute_tokens": ["moving" if track == "lead" else "parked"],
        "translation": box_centres((sample["timestamp"] - start) / 1e6)[track].tolist(),
        "size": [1.8, 4.5, 1.6],
        "rotation": w_first(NORTH),
        "num_lidar_pts": POINTS_ON_A_BOX,
        "num_radar_pts": 1,
    }


def _content(channel, seconds, step):
    kind, place, turn, _ = SENSORS[channel]
    rng, centres = np.random.default_rng(step), np.array(list(box_centres(seconds).values()))

    def from_map(points):
        return turn.inv().apply(NORTH.inv().apply(points - ego_place(seconds)) - place)

    if kind == "camera":
        return cv2.imencode(".jpg", cv2.blur(rng.integers(256, size=(180, 320, 3), dtype=np.uint8), (5, 5)))[
            1
        ].tobytes()
    if kind == "lidar":
        on_boxes = (centres[:, None] + rng.uniform(-0.7, 0.7, (2, POINTS_ON_A_BOX, 3))).reshape(-1, 3)
        road = ego_place(seconds) + rng.uniform((-30, -30, -0.2), (30, 30, -0.1), (400, 3))
        xyz = from_map(np.vstack([on_boxes, road]))
        return (
            np.column_stack([xyz, rng.integers(2, 255, len(xyz)), rng.integers(32, size=len(xyz))])
            .astype("<f4")
            .tobytes()
        )
    # As in the real files, a scan with no returns is one point of NaNs.
    returns = np.zeros(1 if step == 1 else 2, RADAR_POINT)
    returns["x"], returns["y"], returns["z"] = from_map(centres).T if step != 1 else np.full((3, 1), np.nan)
    returns["rcs"], returns["ambig_state"] = 7.5, 3
    lines = (
        *("# .PCD v0.7 - Point Cloud Data file format", "VERSION 0.7", f"FIELDS {' '.join(RADAR_FIELDS)}"),
        *(f"SIZE {' '.join(RADAR_SIZES)}", f"TYPE {' '.join(RADAR_TYPES)}", f"COUNT {' '.join('1' * 18)}"),
        *(
            f"WIDTH {len(returns)}",
            "HEIGHT 1",
            "VIEWPOINT 0 0 0 1 0 0 0",
            f"POINTS {len(returns)}",
            "DATA binary",
        ),
    )
    return "\n".join([*lines, ""]).encode() + returns.tobytes() + b"\n"


def _linked(rows):
    for row in rows:
        row["prev"] = row["next"] = ""
    for earlier, later in pairwise(rows):
        earlier["next"], later["prev"] = later["token"], earlier["token"]
    return rows


def _save(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
