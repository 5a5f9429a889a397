"""What holds for every fault in the registry, on random layouts."""

import multiprocessing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from indoor_samples import FORMS, depth_message, depth_scene
from samples import (
    CAMERA,
    INFO,
    LABELS,
    LASER,
    LAYOUTS,
    LIDAR,
    SECOND,
    STORE,
    TF_STATIC,
    boxes_bytes,
    cloud_bytes,
    engine_for,
    image_bytes,
    laser_bytes,
    random_points,
    read_cloud,
)
from warm_up import check_in_a_fresh_process, compiled

from corruption_injector import corrupt
from corruption_injector.faults.precompile import precompile_fault, precompile_shared, uses_kernels
from corruption_injector.faults.registry import all_faults, find_fault
from corruption_injector.geometry.pinhole import BODY_FROM_OPTICAL
from corruption_injector.messages import types
from corruption_injector.messages.camera_info import CameraInfo
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.image import Image
from corruption_injector.messages.transforms import Edge, Transforms

PUBLISHED = {
    "cloud image": "snow rain fog strong_sunlight moving_object shear scale rotation",
    "cloud": "density_decrease cutout lidar_crosstalk fov_lost gaussian_noise_lidar uniform_noise_lidar "
    "impulse_noise_lidar motion_compensation local_density_decrease local_cutout local_gaussian_noise "
    "local_uniform_noise local_impulse_noise",
    "image": "gaussian_noise_camera uniform_noise_camera impulse_noise_camera motion_blur",
    "tf": "spatial_misalignment",
    "any": "temporal_misalignment",
}
BOXES = [(12, 0, -0.9, 4, 1.8, 1.5, 0.4), (30, 25, 20, 50, 50, 60, 0.1)]
ENCODINGS = {
    "rgb8": (3, "u1"),
    "bgra8": (4, "u1"),
    "mono8": (1, "u1"),
    "mono16": (1, ">u2"),
    "bgr16": (3, "<u2"),
}
ENCODINGS |= {"bayer_gbrg8": (1, "u1"), "uyvy": (2, "u1")}


def faults_on(kind):
    return [fault.name for fault in all_faults() if kind in fault.applies_to]


def intrinsics(width, height):
    return np.array([[width, 0, width / 2], [0, width, height / 2], [0, 0, 1]])


def run(name, severity, stream, data, size=(1, 1)):
    """One message, ten seconds into its episode, with all that any fault needs."""
    fields = find_fault(name).params.model_fields
    wanted = {
        "reflectance": 0.3,
        "apply_to": "data",
        **({"frame": "lidar", "z": -1.73} if "shape" in fields else {}),
    }
    params = {key: value for key, value in wanted.items() if key in fields}
    if stream == LASER and "shape" not in fields:
        params.pop("reflectance", None)
    engine, records = engine_for(
        [{"type": name, "severity": severity, "topic": stream.topic, "params": params}]
    )
    engine.tick(0)
    engine.hear(TF_STATIC, Transforms((Edge.of(Header(0, "lidar"), "camera", BODY_FROM_OPTICAL),)).encode())
    engine.hear(INFO, CameraInfo.rectified(Header(SECOND, "camera"), *size[::-1], intrinsics(*size)).encode())
    engine.hear(LABELS, boxes_bytes(BOXES))
    (output,) = engine.process(stream, data, 10 * SECOND)
    assert not any(record.reason for record in records), records[0].reason
    return output.data, records


def assert_repeatable_and_off_at_zero(name, severity, stream, data, output, records, size=(1, 1)):
    assert run(name, severity, stream, data, size)[0] == output
    assert run(name, 0, stream, data, size) == (data, [])
    assert records[0].outcome == "applied" or output == data


def test_all_27_published_corruptions_are_there_on_their_sensors():
    assert sum(len(names.split()) for names in PUBLISHED.values()) == 27
    for kinds, names in PUBLISHED.items():
        for name in names.split():
            assert set(kinds.split()) <= set(find_fault(name).applies_to), name


@pytest.mark.parametrize("fault", all_faults(), ids=lambda fault: fault.name)
def test_each_fault_is_described_and_its_levels_are_within_bounds(fault):
    assert fault.summary.endswith(".")
    assert all(schema["description"] for schema in fault.describe()["params"].values())
    assert not fault.params.at(0, {}).has_effect
    for severity in (0.5, 1, 2, 3, 4, 5):
        resolved = fault.params.at(severity, {})
        assert fault.params.model_validate(resolved.model_dump()) == resolved
        assert resolved.has_effect


@pytest.mark.parametrize("name", faults_on("cloud"))
@settings(max_examples=15)
@given(
    layout=st.sampled_from(sorted(LAYOUTS)),
    shape=st.tuples(st.sampled_from([1, 1, 4, 70]), st.integers(0, 60)),
    big_endian=st.booleans(),
    padding=st.integers(0, 9),
    has_blanks=st.booleans(),
    severity=st.floats(0.1, 5),
)
def test_clouds(name, layout, shape, big_endian, padding, has_blanks, severity):
    points = random_points(layout, shape, big_endian)
    if "ring" in points.dtype.names:
        points["ring"] %= 16
    points["x"][:, ::7] = np.nan if has_blanks else 20
    data = cloud_bytes(points, row_padding=padding)
    output, records = run(name, severity, LIDAR, data)
    (before, _), (after, changed) = read_cloud(data, points.dtype), read_cloud(output, points.dtype)
    assert (after.header, after.fields, after.point_step) == (before.header, before.fields, before.point_step)
    assert (after.height, after.is_bigendian) == (shape[0], big_endian)
    is_blank = ~np.isfinite(changed["x"] + changed["y"] + changed["z"])
    assert after.width == shape[1] if shape[0] > 1 else is_blank.sum() == np.isnan(points["x"]).sum()
    assert output == data or after.is_dense == (not is_blank.any())
    assert_repeatable_and_off_at_zero(name, severity, LIDAR, data, output, records)


@pytest.mark.parametrize("name", faults_on("image"))
@settings(max_examples=12)
@given(
    encoding=st.sampled_from(sorted(ENCODINGS)),
    half_size=st.tuples(st.integers(1, 40), st.integers(1, 30)),
    padding=st.integers(0, 5),
    severity=st.floats(0.1, 5),
)
def test_images(name, encoding, half_size, padding, severity):
    (channels, dtype), size = ENCODINGS[encoding], (2 * half_size[0], 2 * half_size[1])
    pixels = np.random.default_rng(0).integers(np.iinfo(dtype).max, size=(*size[::-1], channels)).astype(dtype)
    data = image_bytes(pixels, encoding, row_padding=padding)
    output, records = run(name, severity, CAMERA, data, size)
    before, after = Image.decode(data), Image.decode(output)
    assert output[: -after.data.size] == data[: -before.data.size]
    assert (after.data.reshape(size[1], -1)[:, after.step - padding :] == 7).all()
    if channels == 4:
        assert (after.channels()[..., 3] == pixels[..., 3]).all()
    assert_repeatable_and_off_at_zero(name, severity, CAMERA, data, output, records, size)


@pytest.mark.parametrize("name", faults_on("scan"))
@pytest.mark.parametrize("has_intensities", [False, True])
def test_laser_scans(name, has_intensities):
    ranges = np.random.default_rng(0).uniform(10, 55, 1081)
    ranges[:4] = np.nan, np.inf, -np.inf, 0
    data = laser_bytes(ranges, np.full(1081 * has_intensities, 100))
    output, records = run(name, 5, LASER, data)
    before, after = (STORE.deserialize_cdr(each, types.LASER_SCAN) for each in (data, output))
    assert (len(output), after.angle_increment, records[0].outcome) == (
        len(data),
        before.angle_increment,
        "applied",
    )
    np.testing.assert_array_equal(after.ranges[:4], before.ranges[:4])
    rest = after.ranges[4:]
    assert (np.isinf(rest) | (rest >= after.range_min) & (rest <= after.range_max)).all()
    assert (rest != before.ranges[4:]).any()
    assert_repeatable_and_off_at_zero(name, 5, LASER, data, output, records)


@pytest.mark.parametrize(
    ("name", "kind"), [(name, kind) for kind in ("cloud", "image") for name in faults_on(kind)]
)
def test_arrays_are_changed_in_a_copy_of_their_own(name, kind):
    rng = np.random.default_rng(0)
    scan = rng.uniform((-20, -6, -1.8, 0.1), (60, 6, 0, 1), (20_000, 4)).astype(np.float32)
    data = scan if kind == "cloud" else rng.integers(256, size=(90, 160, 3), dtype=np.uint8)
    camera = intrinsics(160, 90) @ BODY_FROM_OPTICAL.inverse().matrix[:3]
    original = data.copy()
    result, again, off = (
        corrupt(data, name, severity, 1, boxes=BOXES[:1], camera=camera) for severity in (5, 5, 0)
    )
    assert result.dtype == data.dtype
    assert np.array_equal(result, again)
    assert not np.array_equal(result, data)
    assert np.array_equal(off, data)
    result[:] = off[:] = 0
    assert np.array_equal(data, original)


@pytest.mark.slow
def test_no_message_needs_compiling_after_the_warm_up():
    check_in_a_fresh_process("test/faults", "test_catalogue")


def check_warm_up():
    """A fault runs as soon as it is compiled itself, so it may not lean on what a later one compiles."""
    precompile_shared()
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        names = [fault.name for fault in all_faults() if uses_kernels(fault)]
        late = dict(zip(names, pool.map(compiled_late, names, 1), strict=True))
    assert not any(late.values()), {name: kernels for name, kernels in late.items() if kernels}


def compiled_late(name):
    precompile_fault(name)
    ready, kinds = compiled("corruption_injector"), find_fault(name).applies_to
    if "cloud" in kinds:
        for layout, shape in (("kitti", (1, 900)), ("double", (1, 1)), ("ouster", (8, 90))):
            points = random_points(layout, shape, big_endian=True)
            points["x"][:, 1::5] = np.nan
            if layout == "ouster":
                points["ring"] %= 8
            run(name, 5, LIDAR, cloud_bytes(points))
    if "scan" in kinds:
        run(name, 5, LASER, laser_bytes(np.r_[np.full(90, 20), np.full(90, np.inf)]))
    for encoding, (channels, dtype) in ENCODINGS.items() if "image" in kinds else ():
        grey = 99 if np.dtype(dtype).itemsize == 1 else 1023  # which shows ten bits
        run(name, 4, CAMERA, image_bytes(np.full((30, 40, channels), grey, dtype), encoding), (40, 30))
    for form in FORMS if "depth" in kinds else ():
        run(name, 4, *depth_message(depth_scene(), form)[::2])
    return compiled("corruption_injector") - ready
