"""What one replay learns of a stack, so that the next neither waits in vain nor moves on too soon."""

from dataclasses import dataclass, field


@dataclass
class Lateness:
    """What is known of an output that may come while the stack looks idle, as from a GPU."""

    patience: float  # how long it is waited for, in seconds
    triggers: list[str] = field(default_factory=list)  # the inputs after which it has come so
    silences: dict[str, int] = field(default_factory=dict)  # for other inputs, the waits that were in vain
    surprises: int = 0  # how often it came when it was not waited for
    ticks: bool = False  # it comes on a wall-clock timer, whatever is sent


@dataclass
class Habits:
    """How a stack starts and answers."""

    subscriptions: dict[str, int] = field(default_factory=dict)  # how many it has to each topic that is played
    endpoints: int = 0  # all its publishers and subscriptions, once it has started
    start_seconds: float = 0.0  # how long the last of them may take to come
    mute: list[str] = field(default_factory=list)  # nodes that never answer a ping
    is_restless: bool = False  # a thread of it never sleeps
    blocks: bool = False  # a callback of it has been seen to wait, and so looked idle
    late: dict[str, Lateness] = field(default_factory=dict)  # by output
    timely: list[str] = field(default_factory=list)  # the outputs that were seen never to be late
    own_frames: list[str] = field(default_factory=list)  # those whose transforms it publishes itself
    is_known: bool = False  # a whole replay has gone by these
