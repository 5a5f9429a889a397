"""Recognises KITTI's three folder layouts, and lists the frames that are really there."""

import calendar
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from pathlib import Path

from ...counting import counted
from ...durations import SECOND
from ...errors import InputError, suggest
from ...files import require_path
from .calibration import CAMERA_NUMBERS, GREY_CAMERA_NUMBERS, read_calibration, read_raw_calibration
from .labels import read_object_labels, read_tracking_labels, read_tracklets
from .oxts import Fix
from .recording import KittiFrame, KittiRecording, Stamped
from .text import TextRow, read_rows

# The object and tracking sets have no times. Their frames are put at 10 Hz from 2011-09-26 00:00 UTC.
NOMINAL_START = 1_316_995_200 * SECOND
NOMINAL_PERIOD = SECOND // 10
_UNCALIBRATED = ", so there are no sensor mounts or CameraInfo"

Files = dict[int, Path]


def open_kitti(source: Path, sequence: str | None = None) -> KittiRecording:
    """`sequence` picks a tracking sequence or a raw drive where the folder holds several."""
    require_path(source, "folder")
    if drives := _raw_drives(source):
        return _raw(drives[_choose(source, drives, sequence)])
    for root in (source, source / "training", source / "testing"):
        if sequences := {path.name for part in ("velodyne", "image_02") for path in _subfolders(root / part)}:
            return _tracking(root, _choose(source, sequences, sequence))
        if (root / "velodyne").is_dir() or (root / "image_2").is_dir():
            if sequence is not None:
                raise InputError(
                    f"'{source}' is the KITTI object set, which has no sequences. Drop --sequence."
                )
            return _object(root)
    raise InputError(
        f"'{source}' is not a KITTI folder, nuScenes or a bag. Name a raw drive (with velodyne_points/), "
        "the tracking or object set (with training/velodyne/), or a folder with nuScenes's v1.0-* tables."
    )


def _object(root: Path) -> KittiRecording:
    scans = _numbered(root / "velodyne", ".bin")
    images = {side: _numbered(root / f"image_{number}", ".png") for side, number in CAMERA_NUMBERS.items()}
    label_files, calibration_files = _numbered(root / "label_2", ".txt"), _numbered(root / "calib", ".txt")
    frames = []
    for position, (number, name) in enumerate(_frame_names(root, scans, images).items()):
        stamp = NOMINAL_START + position * NOMINAL_PERIOD
        calibration = read_calibration(calibration_files[number]) if number in calibration_files else None
        labels = (
            read_object_labels(label_files[number], calibration)
            if calibration and number in label_files
            else None
        )
        frames.append(
            KittiFrame(name, stamp, calibration, scans.get(number), _at(images, number, stamp), labels, None)
        )
    lacking = sum(frame.calibration is None for frame in frames)
    notes = (
        [f"{counted(lacking, 'frames', 'have')} no file in {root / 'calib'}{_UNCALIBRATED}, nor labels."]
        if lacking
        else []
    )
    return KittiRecording("KITTI object set", frames, False, notes + _unused(len(label_files), frames))


def _tracking(root: Path, sequence: str) -> KittiRecording:
    scans = _numbered(root / "velodyne" / sequence, ".bin")
    images = {side: _numbered(root / f"image_0{n}" / sequence, ".png") for side, n in CAMERA_NUMBERS.items()}
    calibration_path, label_path, oxts_path = (
        root / part / f"{sequence}.txt" for part in ("calib", "label_02", "oxts")
    )
    calibration = read_calibration(calibration_path) if calibration_path.exists() else None
    tracks = read_tracking_labels(label_path, calibration) if calibration and label_path.exists() else None
    oxts = read_rows(oxts_path, "oxts file") if oxts_path.exists() else []
    listed, frames = max(len(oxts), max(tracks or [-1]) + 1), []
    for number, name in _frame_names(root, scans, images).items():
        stamp = NOMINAL_START + number * NOMINAL_PERIOD
        labels = None if tracks is None else tracks[number]
        fix = Fix.of(stamp, oxts[number], oxts[0]) if number < len(oxts) else None
        frames.append(
            KittiFrame(name, stamp, calibration, scans.get(number), _at(images, number, stamp), labels, fix)
        )
    notes = [] if calibration else [f"There is no {calibration_path}{_UNCALIBRATED}, nor labels."]
    return KittiRecording(f"KITTI tracking sequence {sequence}", frames, True, notes + _unused(listed, frames))


def _raw(drive: Path) -> KittiRecording:
    scans = _stamped_files(drive / "velodyne_points", ".bin")
    numbers = {
        **CAMERA_NUMBERS,
        **{side: n for side, n in GREY_CAMERA_NUMBERS.items() if (drive / f"image_0{n}").is_dir()},
    }
    images = {side: _stamped_files(drive / f"image_0{n}", ".png") for side, n in numbers.items()}
    oxts = {number: _first_row(file) for number, file in _stamped_files(drive / "oxts", ".txt").items()}
    folders = [each for each in (drive, drive.resolve().parent) if (each / "calib_cam_to_cam.txt").exists()]
    calibration = read_raw_calibration(folders[0], numbers) if folders else None
    tracklet_path = drive / "tracklet_labels.xml"
    tracks = read_tracklets(tracklet_path) if tracklet_path.exists() else None
    listed, frames = max(tracks or [-1]) + 1, []
    for number in _frame_numbers(drive, scans, *images.values()):
        scan = scans.get(number)
        shots = {side: files[number] for side, files in images.items() if number in files}
        lead = scan or next(iter(shots.values()))
        labels = None if tracks is None else tracks[number]
        fix = Fix.of(oxts[number].stamp, oxts[number].value, oxts[min(oxts)].value) if number in oxts else None
        frames.append(
            KittiFrame(
                lead.value.stem, lead.stamp, calibration, scan.value if scan else None, shots, labels, fix
            )
        )
    for stamps in drive.glob("*/timestamps.txt"):
        listed = max(listed, len(read_rows(stamps, "timestamp file")))
    notes = [] if calibration else [f"The day's calib_cam_to_cam.txt is not beside the drive{_UNCALIBRATED}."]
    return KittiRecording(
        f"KITTI raw drive {drive.resolve().name}", frames, True, notes + _unused(listed, frames)
    )


def _unused(listed: int, frames: Sequence[KittiFrame]) -> list[str]:
    return [f"Only {len(frames)} of its {listed} frames have a scan or an image."] * (listed > len(frames))


def _raw_drives(source: Path) -> dict[str, Path]:
    """The source itself, or drives one or two folders down."""
    children = _subfolders(source)
    for level in ([source], children, [path for child in children for path in _subfolders(child)]):
        drives = [
            path
            for path in level
            if any((path / part / "data").is_dir() for part in ("velodyne_points", "image_02", "image_00"))
        ]
        if drives:
            return {drive.resolve().name: drive for drive in drives}
    return {}


def _choose(source: Path, names: Collection[str], wanted: str | None) -> str:
    """By full name, or by number: 3 picks `0003` and `2011_09_26_drive_0003_sync`."""
    matches = [name for name in names if wanted in (None, name) or str(wanted).zfill(4) in name.split("_")]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InputError(f"'{source}' holds several recordings, so add --sequence NAME. {suggest('', matches)}")
    raise InputError(f"'{source}' has no sequence '{wanted}'. {suggest(str(wanted), names)}")


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.is_dir())


def _numbered(folder: Path, suffix: str) -> Files:
    return {
        int(path.stem): path
        for path in folder.glob("*")
        if path.suffix.lower() == suffix and path.stem.isdecimal()
    }


def _frame_numbers(root: Path, *sensors: Mapping[int, object]) -> list[int]:
    if numbers := sorted({number for files in sensors for number in files}):
        return numbers
    raise InputError(f"'{root}' has no numbered .bin scans or .png images. Is the download unpacked?")


def _frame_names(root: Path, scans: Files, images: dict[str, Files]) -> dict[int, str]:
    any_file = {**images["right"], **images["left"], **scans}
    return {number: any_file[number].stem for number in _frame_numbers(root, any_file)}


def _at(images: dict[str, Files], number: int, stamp: int) -> dict[str, Stamped[Path]]:
    return {side: Stamped(stamp, files[number]) for side, files in images.items() if number in files}


def _first_row(file: Stamped[Path]) -> Stamped[TextRow]:
    rows = read_rows(file.value, "oxts file")
    return Stamped(file.stamp, rows[0] if rows else TextRow(file.value, 1, []))


def _stamped_files(sensor: Path, suffix: str) -> dict[int, Stamped[Path]]:
    if not (files := _numbered(sensor / "data", suffix)):
        return {}
    rows: list[TextRow] = []
    for row in read_rows(sensor / "timestamps.txt", "timestamp file", keep_blank=True):
        # KITTI leaves a blank line for a frame that it lost. Any other blank line is an editor's.
        if row.words or len(rows) not in files:
            rows.append(row)
    if max(files) >= len(rows):
        raise InputError(
            f"{sensor / 'timestamps.txt'}: it has no line for frame {max(files)}. Download it again."
        )
    return {number: Stamped(_parse_time(rows[number]), path) for number, path in files.items()}


def _parse_time(row: TextRow) -> int:
    """Read as UTC, so that a bag does not depend on the machine's time zone."""
    text = " ".join(row.words)
    whole, _, fraction = text.replace("T", " ").removesuffix("Z").partition(".")
    try:
        seconds = calendar.timegm(datetime.strptime(whole, "%Y-%m-%d %H:%M:%S").timetuple())
        return seconds * SECOND + int(fraction.ljust(9, "0")[:9])
    except ValueError as error:
        raise row.error(f"'{text}' is not a time such as 2011-09-26 13:02:25.961661696.") from error
