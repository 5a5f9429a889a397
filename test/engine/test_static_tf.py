import numpy as np
from samples import MS, SECOND, TF_STATIC, engine_for, tf_bytes

from corruption_injector.messages.transforms import Transforms

CAMERA_MOUNT, LIDAR_MOUNT = ("base", "camera_left", 1.0), ("base", "lidar", 2.0)


def started(faults):
    """An engine that has heard two broadcasters."""
    engine, records = engine_for(faults)
    outputs = [engine.process(TF_STATIC, tf_bytes(mount), 0)[0].data for mount in (CAMERA_MOUNT, LIDAR_MOUNT)]
    return engine, records, outputs


def error(output):
    camera, lidar = Transforms.decode(output.data).edges
    assert lidar.translation == (2, 0, 0)
    return np.linalg.norm(np.subtract(camera.translation, (1, 0, 0)))


def test_a_scheduled_misalignment_comes_and_goes_with_no_new_input():
    engine, records, outputs = started("[{type: spatial_misalignment, start: 1s, duration: 1s}]")
    assert outputs == [tf_bytes(CAMERA_MOUNT), tf_bytes(LIDAR_MOUNT)]
    assert engine.tick(999 * MS) == []
    (bent,) = engine.tick(SECOND)
    assert error(bent) > 0.01
    assert engine.tick(1999 * MS) == []
    (restored,) = engine.tick(2 * SECOND)
    assert restored.data == tf_bytes(CAMERA_MOUNT, LIDAR_MOUNT)
    assert engine.tick(3 * SECOND) == engine.shut_down() == []
    assert [(record.latched, len(record.faults)) for record in records] == [(True, 1), (True, 0)]


def test_a_ramp_grows_one_error_in_bounded_steps():
    engine, _, _ = started("[{type: spatial_misalignment, ramp: 1s}]")
    errors = [error(output) for now in range(0, 2 * SECOND, 10 * MS) for output in engine.tick(now)]
    assert 10 <= len(errors) <= 12
    assert errors == sorted(errors)


def test_stopping_restores_the_transforms():
    engine, _, outputs = started("[{type: spatial_misalignment}]")
    assert outputs[0] != tf_bytes(CAMERA_MOUNT)
    assert outputs[1] == tf_bytes(LIDAR_MOUNT)
    assert [output.data for output in engine.shut_down()] == [tf_bytes(CAMERA_MOUNT, LIDAR_MOUNT)]


def test_a_frame_that_is_not_there_is_never_reported_as_moved():
    engine, records, _ = started("[{type: spatial_misalignment, start: 1s, params: {frame: radar}}]")
    assert engine.tick(SECOND) == records == []
    assert len(engine.never_applied()) == 1
