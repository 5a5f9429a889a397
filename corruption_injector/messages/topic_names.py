"""Topic names. Launch files import this, so it needs no library."""

TF_TOPICS = TF, STATIC_TF = "/tf", "/tf_static"
# Where the live injector and `corrupt --keep-clean` put their copies of a topic.
FAULTED_PREFIX, CLEAN_PREFIX = "/faulted", "/clean"
META_SUFFIX = "/meta"
LEDGER_TOPIC = "/injector/ledger"


def absolute_topic(name: str) -> str:
    return name if name.startswith("/") else f"/{name}"


def camera_info_topic(image_topic: str) -> str:
    """By image_transport's rule: beside the image."""
    return image_topic.removesuffix("/compressed").rpartition("/")[0] + "/camera_info"
