"""The messages of a robot that drives a circle, and a way to put them through faults."""

import math

import numpy as np
from samples import MS, SECOND, STORE, engine_for, header, to_bytes, wire

from corruption_injector.messages import motion, types
from corruption_injector.messages.message import Message, Stream

START = 1_700_000_000 * SECOND
SPEED, TURN_RATE = 2.0, 0.25
IMU, FIX, ODOM, POSE, TWIST, COMPASS, SONAR, JOINTS, TF = (
    Stream.of(topic, msgtype)
    for topic, msgtype in {
        "/imu": motion.IMU,
        "/fix": motion.FIX,
        "/odom": motion.ODOMETRY,
        "/amcl_pose": motion.POSE,
        "/wheel/twist": motion.TWIST,
        "/mag": motion.MAGNETIC_FIELD,
        "/sonar": motion.RANGE,
        "/joint_states": motion.JOINT_STATE,
        "/tf": types.TF_MESSAGE,
    }.items()
)


def geometry(name, *fields):
    return wire(f"geometry_msgs/msg/{name}", *fields)


def at(stream, t, frame, *fields):
    stamp = START + round(t * SECOND)
    return Message(stream, stamp, to_bytes(wire(stream.msgtype, header(stamp, frame), *fields)))


def place(t):
    yaw, radius = TURN_RATE * t + 1, SPEED / TURN_RATE
    return (5 + radius * math.sin(yaw), 3 - radius * math.cos(yaw), 0.0), heading(yaw)


def heading(yaw):
    return geometry("Quaternion", 0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2))


def imu(t, first=(0.01, 0.01, 0.01), rates=None):
    """`first` is element 0 of the orientation's, the gyro's and the accelerometer's covariance."""
    turn, gyro, accel = (np.diag([each, abs(each), abs(each)]).ravel() * 1.0 for each in first)
    rates, push = geometry("Vector3", *rates or (0.1, -0.2, 3 + t)), geometry("Vector3", 0.5, 0.25, 9.81)
    return at(IMU, t, "imu", place(t)[1], turn, rates, gyro, push, accel)


def fix(t, where=(49.0, 8.4, 110.0), status=0, covariance_type=2):
    quality = wire("sensor_msgs/msg/NavSatStatus", status, 1)
    return at(FIX, t, "gnss", quality, *where, np.eye(3).ravel(), covariance_type)


def _pose(t):
    position, turn = place(t)
    return geometry(
        "PoseWithCovariance", geometry("Pose", geometry("Point", *position), turn), np.eye(6).ravel()
    )


def _twist():
    both = geometry("Twist", geometry("Vector3", SPEED, 0.0, 0.0), geometry("Vector3", 0.0, 0.0, TURN_RATE))
    return geometry("TwistWithCovariance", both, np.eye(6).ravel())


def odometry(t, stream=ODOM, child="base_link"):
    return at(stream, t, "odom", child, _pose(t), _twist())


def pose(t):
    return at(POSE, t, "map", _pose(t))


def twist(t):
    return at(TWIST, t, "base_link", _twist())


def compass(t, field=(20e-6, -5e-6, -40e-6)):
    return at(COMPASS, t, "imu", geometry("Vector3", *field), np.eye(3).ravel() * 1e-12)


def sonar(t, reading=5.0, limits=(0.25, 10.0)):
    return at(SONAR, t, "sonar", 0, 0.5, *limits, reading, 0.25)


def joints(t, positions=None, velocities=(1.0, -2.0)):
    arrays = (t + 0.013, -2 * t) if positions is None else positions, velocities, ()
    return at(JOINTS, t, "", ["left", "right"], *(np.array(each, float) for each in arrays))


def tf(t, stream=TF):
    """The odometry's edge, and a map's edge above it."""
    stamp, (position, turn) = START + round(t * SECOND), place(t)
    edges = [("map", "odom", (1.0, 2.0, 0.0), heading(0.5)), ("odom", "base_link", position, turn)]
    stamped = [
        geometry(
            "TransformStamped",
            header(stamp, parent),
            child,
            geometry("Transform", geometry("Vector3", *shift), quaternion),
        )
        for parent, child, shift, quaternion in edges
    ]
    return Message(stream, stamp, to_bytes(wire(types.TF_MESSAGE, stamped)))


def drive(count, period=0.1):
    """Every sensor's messages, in order."""
    makers = odometry, tf, imu, fix, pose, twist, compass, sonar, joints
    return [make(step * period) for step in range(count) for make in makers]


def series(make, count, period=0.1, **given):
    return [make(step * period, **given) for step in range(count)]


def faulted(faults, messages, seed=0):
    """Return what comes out, and the ledger."""
    engine, records = engine_for(faults, seed)
    engine.tick(START)
    sent = [each for message in messages for each in engine.process(message.stream, message.data, message.time)]
    sent += engine.drain()
    return sent, records


def fields(message):
    return STORE.deserialize_cdr(message.data, message.msgtype)


def readings(faults, messages, seed=0):
    sent, records = faulted(faults, messages, seed)
    assert [each.reason for each in records if each.reason] == []
    return [fields(each) for each in sent]


def one(name, message, severity=3, **params):
    (result,) = readings([{"type": name, "severity": severity, "params": params}], [message])
    return result


def late(message, milliseconds):
    return message.at(message.time + milliseconds * MS)
