"""Tells a data set's folder from a bag."""

from pathlib import Path

from ..bags.storage.files import METADATA_FILE

_SIGNS = (
    *("sample_data.json", "*/sample_data.json"),
    *(
        f"{split}{part}"
        for split in ("", "training/", "testing/")
        for part in ("velodyne", "image_2", "image_02")
    ),
    *(
        f"{depth}{name}"
        for depth in ("", "*/", "sequences/*/", "dataset/sequences/*/")
        for name in ("velodyne/*.bin", "image_[0-3]")
    ),
    *(f"{depth}velodyne_points" for depth in ("", "*/", "*/*/")),
)


def is_dataset(path: Path) -> bool:
    """Even with a bag file in it, which is where other converters leave theirs."""
    return (
        path.is_dir() and not (path / METADATA_FILE).exists() and any(any(path.glob(sign)) for sign in _SIGNS)
    )
