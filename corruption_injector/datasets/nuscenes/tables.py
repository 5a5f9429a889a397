"""Reads the tables. Those of the full set take gigabytes, so they are streamed into a scratch database."""

import sqlite3
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from ...errors import InputError
from ...scratch_database import scratch_database
from ...validation import explain_error
from . import rows
from .json_stream import items

SomeRow = TypeVar("SomeRow", bound=rows.TableRow)
Value = TypeVar("Value")


class Table(dict[str, Value]):
    """A nuScenes table's rows, by token."""

    def __init__(self, path: Path, content: Mapping[str, Value]) -> None:
        super().__init__(content)
        self._path = path

    def __missing__(self, token: str) -> Value:
        raise InputError(
            f"{self._path}: it has no row '{token}', which another table names. Download it again."
        )


class Tables:
    """The nuScenes tables of one version, indexed in a scratch database."""

    def __init__(self, folder: Path, scratch: sqlite3.Connection) -> None:
        self.folder, self._scratch = folder, scratch
        self.scenes = self._small("scene", rows.SceneRow)
        self.samples = self._small("sample", rows.SampleRow)
        self.sensors = self._small("sensor", rows.SensorRow)
        self.calibrations = self._small("calibrated_sensor", rows.CalibrationRow)
        self.attributes = self._small("attribute", rows.Named)
        categories = self._small("category", rows.Named)
        names = {
            each.token: categories[each.category_token].name for each in self._rows("instance", rows.Instance)
        }
        self.instance_categories = Table(folder / "instance.json", names)
        self.is_labelled = False  # the test set is not

    def load(self, scene_tokens: Collection[str]) -> None:
        """Makes these scenes' measurements, poses and annotations available."""
        self._scratch.executescript(
            "CREATE TABLE sample_data (scene, pose, row); CREATE INDEX a ON sample_data (scene);"
            "CREATE INDEX b ON sample_data (pose); CREATE TABLE ego_pose (token PRIMARY KEY, row);"
            "CREATE TABLE sample_annotation (scene, row); CREATE INDEX c ON sample_annotation (scene);"
        )
        for data in self._rows("sample_data", rows.SampleData):
            if (scene := self.samples[data.sample_token].scene_token) in scene_tokens:
                values = scene, data.ego_pose_token, data.model_dump_json()
                self._scratch.execute("INSERT INTO sample_data VALUES (?, ?, ?)", values)
        for pose in self._rows("ego_pose", rows.PoseRow):
            if self._scratch.execute("SELECT 1 FROM sample_data WHERE pose = ?", (pose.token,)).fetchone():
                self._scratch.execute(
                    "REPLACE INTO ego_pose VALUES (?, ?)", (pose.token, pose.model_dump_json())
                )
        for box in self._rows("sample_annotation", rows.Annotation):
            self.is_labelled = True
            if (scene := self.samples[box.sample_token].scene_token) in scene_tokens:
                self._scratch.execute(
                    "INSERT INTO sample_annotation VALUES (?, ?)", (scene, box.model_dump_json())
                )

    def measurements(self, scene_token: str) -> list[tuple[rows.SampleData, rows.PoseRow]]:
        """Each with its own ego pose."""
        query = (
            "SELECT a.row, b.row, pose FROM sample_data a LEFT JOIN ego_pose b ON pose = token WHERE scene = ?"
        )
        found = self._scratch.execute(query, (scene_token,)).fetchall()
        poses = Table(self.folder / "ego_pose.json", {token: pose for _, pose, token in found if pose})
        return [
            (rows.SampleData.model_validate_json(data), rows.PoseRow.model_validate_json(poses[token]))
            for data, _, token in found
        ]

    def annotations(self, scene_token: str) -> list[rows.Annotation]:
        query = "SELECT row FROM sample_annotation WHERE scene = ? ORDER BY rowid"
        return [
            rows.Annotation.model_validate_json(row) for (row,) in self._scratch.execute(query, (scene_token,))
        ]

    def point_labels(self, name: str) -> Iterator[rows.PointLabels]:
        """The rows of `lidarseg` or `panoptic`, which come in downloads of their own."""
        if (self.folder / f"{name}.json").is_file():
            yield from self._rows(name, rows.PointLabels)

    def _small(self, name: str, model: type[SomeRow]) -> Table[SomeRow]:
        return Table(self.folder / f"{name}.json", {row.token: row for row in self._rows(name, model)})

    def _rows(self, name: str, model: type[SomeRow]) -> Iterator[SomeRow]:
        path = self.folder / f"{name}.json"
        for number, item in enumerate(items(path, "nuScenes table"), start=1):
            try:
                yield model.model_validate(item)
            except ValidationError as error:
                raise InputError(f"{path}, row {number}: {explain_error(error)}") from error


@contextmanager
def open_tables(folder: Path) -> Iterator[Tables]:
    with scratch_database("the tables") as scratch:
        yield Tables(folder, scratch)
