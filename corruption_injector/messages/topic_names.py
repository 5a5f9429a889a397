"""Topic names. Launch files import this, so it needs no library."""


def absolute_topic(name: str) -> str:
    return name if name.startswith("/") else f"/{name}"


def camera_info_topic(image_topic: str) -> str:
    """By image_transport's rule: beside the image."""
    return image_topic.removesuffix("/compressed").rpartition("/")[0] + "/camera_info"
