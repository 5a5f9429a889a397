"""Any object detector on the Hugging Face hub, or in a folder, as a function of an image."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corruption_injector.errors import InputError
from corruption_injector.files import require_path

INSTALL = 'pip install ".[learned]"'
MIN_SCORE = 0.05  # low, since AP is taken over every detection


def load_model(name: str) -> Callable[..., Any]:
    if not name:
        raise InputError("Name a model or its folder after hf:, as in hf:facebook/detr-resnet-50")
    if name.startswith(("/", ".", "~")):
        name = str(Path(name).expanduser())
        require_path(Path(name), "model folder")
    try:
        import torch
        import transformers
    except ImportError as error:
        raise InputError(f"Hugging Face detectors need the extra ({error}). Install it: {INSTALL}") from error

    transformers.logging.set_verbosity_error()
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    try:
        # Code that comes with a model is never run.
        model, report = transformers.AutoModelForObjectDetection.from_pretrained(
            name, trust_remote_code=False, output_loading_info=True
        )
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    except Exception as error:  # the hub's client, and each format of weights, raises its own
        cause = str(error).strip().split("\n")[0].split(". ")[0].rstrip(".")
        fix = f"Install the extra: {INSTALL}" if isinstance(error, ImportError) else "Check its name and task."
        raise InputError(f"Cannot load '{name}' as an object detector: {cause}. {fix}") from error
    if report["missing_keys"]:
        raise InputError(
            f"'{name}' has no weights for {min(report['missing_keys'])}, so its boxes would be random. "
            "Choose a model that was trained for object detection."
        )
    model.to("cuda" if torch.cuda.is_available() else "cpu").eval()

    def detect(image: NDArray[np.uint8]) -> tuple[Any, list[str], Any]:
        inputs = processor(images=image, return_tensors="pt", input_data_format="channels_last")
        with torch.inference_mode():
            outputs = model(**inputs.to(model.device))
        height, width = image.shape[:2]
        (found,) = processor.post_process_object_detection(
            outputs, threshold=MIN_SCORE, target_sizes=[(height, width)]
        )
        boxes = np.clip(found["boxes"].float().cpu().numpy(), 0, (width, height, width, height))
        classes = [model.config.id2label[label].lower() for label in found["labels"].tolist()]
        return boxes, classes, found["scores"].tolist()

    return detect
