"""Why a valid message may still be no use to a fault or a detector."""

from ..errors import InputError


class UnsupportedContentError(InputError):
    """The message lacks something that is needed, or is in a form that cannot be edited."""


class DepthImageError(UnsupportedContentError):
    """The image holds distances, which photometric faults must leave alone."""
