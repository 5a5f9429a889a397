"""What the health benchmarks share: drives, and a run of health over one."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from corruption_injector.datasets.convert import messages_of
from corruption_injector.datasets.kitti.layouts import open_kitti
from corruption_injector.durations import SECOND
from corruption_injector.engine.engine import Engine
from corruption_injector.engine.ledger import LEDGER_STREAM
from corruption_injector.messages.message import Message
from corruption_injector.rig.rig import Rig
from corruption_injector.runtime.injector import Injector
from corruption_injector.runtime.loop import as_recorded, run
from corruption_injector.scenario.loading import parse_scenario
from corruption_injector.simulator.drive import SyntheticDrive
from robustness_monitor.health.health_report import HealthReport
from robustness_monitor.health.history import HealthHistory
from robustness_monitor.health.watchdog import Health, HealthSettings

WARM_UP = 2 * SECOND
# The synthetic cameras have no noise. One gets twice that of KITTI's, so that both kinds are measured.
GRAIN = "faults: [{type: gaussian_noise_camera, topic: /camera/right/image_raw, params: {sigma: 0.01}}]"


def synthetic(seed: int, seconds: float) -> Iterator[Message]:
    drive = SyntheticDrive(seed, seconds)
    messages = (message for index in range(len(drive)) for message in drive.frame(index))
    outputs = run(as_recorded(messages), Injector(Engine(parse_scenario(GRAIN))))
    return (each for each in outputs if each.stream is not LEDGER_STREAM)


def kitti(folder: Path) -> list[Message]:
    return sorted(messages_of(open_kitti(folder)), key=lambda message: message.time)


def sensors_in(messages: Iterable[Message]) -> list[str]:
    rig = Rig()
    return sorted({each.topic for each in messages if rig.kind(each.stream).is_watched})


def watch(messages: Iterable[Message], health: Health) -> HealthHistory:
    history = HealthHistory()
    for report in run(as_recorded(messages), health):
        history.add(HealthReport.decode(report.data))
    return history


def fresh_health(topics: Iterable[str], warm_up: int = WARM_UP) -> Health:
    return Health(topics, HealthSettings(warm_up))
