"""The injector's verbs. Each parses, calls the library and prints; heavy imports wait until it runs."""

from .control import clear, set_fault, status
from .convert import convert
from .corrupt import corrupt
from .info import info
from .inject import inject
from .list_faults import list_faults
from .play import play
from .preview import preview

VERBS = (list_faults, preview, convert, info, corrupt, inject, play, set_fault, clear, status)
