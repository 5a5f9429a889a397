"""A plugin with faults that misbehave."""

import os
import time
from pathlib import Path

from corruption_injector import Params, Points, fault
from corruption_injector.messages.points import PlanarPoints


class Awkward(Params):
    """Misbehaves."""


@fault("broken", Awkward, on=Points)
def broken(points, params, context):
    raise ZeroDivisionError("as planned")


@fault("stalls", Awkward, on=(Points, PlanarPoints))
def stalls(points, params, context):
    """For as long as the test's gate file exists."""
    give_up = time.monotonic() + 90
    while Path(os.environ["GATE"]).exists() and time.monotonic() < give_up:
        time.sleep(0.01)
    return points
