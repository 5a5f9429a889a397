"""From a detector's name to the detector. A name is all that another process needs to make its own."""

from importlib.metadata import entry_points

from corruption_injector.errors import InputError, did_you_mean
from corruption_injector.rig.rig import Rig

from ..topics import DETECTIONS_TOPIC
from .base import Detector
from .learned.model_files import LEARNED_PREFIXES, POINT_GNN_PREFIX, model_path

ENTRY_POINT_GROUP = "sensor_faults.detectors"
BUILT_IN = ("lidar", "stereo")
HUB_PREFIX = "hf:"
OTHER_FORMS = "point-gnn:CHECKPOINT_DIR, onnx:FILE, hf:MODEL, MODULE:CALLABLE"


def installed_plugins() -> dict[str, str]:
    """The MODULE:CALLABLE of each, by its name."""
    return {entry.name: f"{entry.module}:{entry.attr or ''}" for entry in entry_points(group=ENTRY_POINT_GROUP)}


def make_detector(name: str, rig: Rig | None = None, output: str = DETECTIONS_TOPIC) -> Detector:
    """Each kind is imported on demand, as Numba and PyTorch are slow to load."""
    if name == "lidar":
        from .lidar import LidarDetector

        return LidarDetector(rig, output)
    if name == "stereo":
        from .stereo import StereoDetector

        return StereoDetector(rig, output)
    if name.startswith(LEARNED_PREFIXES):
        from .learned.detector import LearnedDetector
        from .learned.onnx_model import OnnxModel
        from .learned.point_gnn import PointGnn

        model = PointGnn if name.startswith(POINT_GNN_PREFIX) else OnnxModel
        return LearnedDetector(model(model_path(name)), rig, output)
    from .own import OwnDetector, import_callable

    if name.startswith(HUB_PREFIX):
        from .hugging_face import load_model

        return OwnDetector(name, load_model(name.removeprefix(HUB_PREFIX)), rig, output)
    plugins = installed_plugins()
    if name not in plugins and ":" not in name:
        known = [*BUILT_IN, *sorted(plugins)]
        hint = did_you_mean(name, known) or f"Choose from: {', '.join(known)}, {OTHER_FORMS}."
        raise InputError(f"Unknown detector '{name}'. {hint}")
    return OwnDetector(name, import_callable(plugins.get(name, name)), rig, output)
