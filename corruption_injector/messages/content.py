"""Why a valid message may still be no use to a fault or a detector."""

from ..errors import InputError


class UnsupportedContentError(InputError):
    """The error for a message that lacks something needed, or is in a form that cannot be edited."""


class DepthImageError(UnsupportedContentError):
    """The error for a depth image, which photometric faults must leave alone."""


class NoDepthError(UnsupportedContentError):
    """The error for an image of light or labels, which depth faults must leave alone."""
