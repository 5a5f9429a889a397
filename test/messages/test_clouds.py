from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import LAYOUTS, LIDAR, cloud_bytes, engine_for, random_points, read_cloud, through

from corruption_injector.messages.cdr import DecodeError, Header
from corruption_injector.messages.cloud import Cloud

CLOUD_FAULTS = ("density_decrease", "gaussian_noise_lidar", "fog, params: {reflectance: 0.3}")
MEASURED = {"x", "y", "z", "intensity", "i", "range", "distance", "azimuth", "elevation"}


def unmeasured_bytes(points):
    keep = np.ones(points.itemsize, dtype=bool)
    for name in MEASURED & set(points.dtype.names):
        dtype, offset = points.dtype.fields[name]
        keep[offset : offset + dtype.itemsize] = False
    return points.view(np.uint8).reshape(points.size, -1)[:, keep]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("big_endian", [False, True])
def test_columns_are_views_of_the_serialised_bytes(layout, big_endian):
    points = random_points(layout, (4, 9), big_endian)
    data = cloud_bytes(points, row_padding=5)
    cloud = Cloud.decode(data)
    for name in points.dtype.names:
        np.testing.assert_array_equal(cloud.column(name), points[name])
        assert np.shares_memory(cloud.column(name), np.frombuffer(data, np.uint8))
    assert cloud.encode() == data
    assert Cloud.decode(cloud_bytes(points, row_padding=5, little_endian_cdr=False)).encode() == data


@given(
    layout=st.sampled_from(sorted(LAYOUTS)),
    fault=st.sampled_from(CLOUD_FAULTS),
    shape=st.tuples(st.integers(1, 4), st.integers(1, 40)),
    big_endian=st.booleans(),
    padding=st.integers(0, 9),
    severity=st.floats(0.1, 5),
)
def test_faults_keep_the_layout_and_all_they_do_not_measure(
    layout, fault, shape, big_endian, padding, severity
):
    points = random_points(layout, shape, big_endian)
    data = cloud_bytes(points, row_padding=padding)
    faults = f"[{{severity: {severity}, type: {fault}}}]"
    output, record = through(faults, LIDAR, data)
    (before, _), (after, changed) = read_cloud(data, points.dtype), read_cloud(output, points.dtype)

    assert record.reason is None
    assert (record.outcome == "applied") == (output != data)
    assert output == through(faults, LIDAR, data)[0]
    assert (after.header, after.fields, after.point_step) == (before.header, before.fields, before.point_step)
    assert after.is_bigendian == big_endian
    assert after.is_dense == np.isfinite(changed["x"]).all()
    if shape[0] > 1:
        assert (after.height, after.width, after.row_step) == (*shape, before.row_step)
        np.testing.assert_array_equal(unmeasured_bytes(changed), unmeasured_bytes(points))
    else:
        assert after.is_dense
        originals = iter(unmeasured_bytes(points).tolist())
        assert all(row in originals for row in unmeasured_bytes(changed).tolist())  # a subsequence


@pytest.mark.parametrize("no_return", [np.nan, 0])
def test_an_organised_cloud_marks_lost_points_in_its_own_way(no_return):
    points = random_points("ouster", (10, 20))
    for axis in "xyz":
        points[axis][:5] = no_return
    output, _ = through("[{type: density_decrease, severity: 5}]", LIDAR, cloud_bytes(points))
    _, after = read_cloud(output, points.dtype)
    lost = np.isclose(after["x"][5:], no_return, equal_nan=True)
    assert lost.sum() == 30
    assert not after["range"][5:][lost].any()


def test_noise_does_not_turn_no_returns_into_points():
    points = random_points("ouster", (2, 20))
    for axis in "xyz":
        points[axis][0] = 0
    _, after = read_cloud(
        through("[{type: gaussian_noise_lidar}]", LIDAR, cloud_bytes(points))[0], points.dtype
    )
    assert not after["x"][0].any()
    assert (after["x"][1] != points["x"][1]).all()


@pytest.mark.parametrize("sense", [1, -1])
def test_range_and_angle_fields_follow_moved_points(sense):
    points = random_points("autoware")
    points["azimuth"] *= sense
    faults = "[{type: density_decrease}, {type: gaussian_noise_lidar, params: {sigma: 1}}]"
    _, after = read_cloud(through(faults, LIDAR, cloud_bytes(points))[0], points.dtype)
    flat = np.hypot(after["x"], after["y"])
    np.testing.assert_allclose(after["distance"], np.hypot(flat, after["z"]), rtol=1e-5)
    np.testing.assert_allclose(after["elevation"], np.arctan2(after["z"], flat), atol=1e-5)
    np.testing.assert_allclose(np.sin(sense * after["azimuth"]), after["y"] / flat, atol=1e-5)


def test_the_intensity_scale_is_fixed_by_a_streams_first_cloud():
    engine, records = engine_for("[{type: fog}]")
    bright, dim = random_points("velodyne"), random_points("velodyne")
    dim["intensity"] = 0.9
    for stamp, points in enumerate((bright, dim), start=1):
        engine.process(LIDAR, cloud_bytes(points, stamp), stamp)
    assert [record.faults[0].draw["intensity_max"] for record in records] == [255, 255]


def test_a_scenario_can_state_the_intensity_scale():
    _, record = through("[{type: fog}]\nintensity_max: {/lidar/points: 4000}", LIDAR, cloud_bytes())
    assert record.faults[0].draw["intensity_max"] == 4000


@pytest.mark.parametrize("fault", CLOUD_FAULTS)
def test_an_empty_cloud_stays_empty(fault):
    output, record = through(f"[{{type: {fault}}}]", LIDAR, cloud_bytes(random_points(shape=(1, 0))))
    assert (Cloud.decode(output).width, record.reason) == (0, None)


@pytest.mark.parametrize("length", [0, 3, 20, 100, -40])
def test_a_cut_off_cloud_is_named_as_such(length):
    with pytest.raises(DecodeError, match="cut short"):
        Cloud.decode(cloud_bytes()[:length])


@pytest.mark.parametrize("row_step", [11 * 11 * 12, 0, 11, 12, 64 * 12])
def test_the_length_of_the_data_settles_a_wrong_row_step(row_step):
    points = np.arange(11 * 11 * 3, dtype="<f4").view([(axis, "<f4") for axis in "xyz"])
    sent = replace(Cloud.from_records(Header(1, "lidar"), points), height=11, width=11, row_step=row_step)
    cloud = Cloud.decode(sent.encode())
    assert cloud.row_step == 11 * 12
    np.testing.assert_array_equal(cloud.column("z"), points["z"].reshape(11, 11))
    with pytest.raises(DecodeError, match="holds 1440 bytes"):
        Cloud.decode(replace(sent, data=sent.data[:-12]).encode())
