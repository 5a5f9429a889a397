"""The live driver: clean topics in, faulted topics and the ledger out."""

import math
import re
import sys
import time
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.context import Context
from std_srvs.srv import Trigger

from ...durations import SECOND
from ...engine.engine import Engine
from ...engine.ledger import LedgerFile
from ...engine.workers import Workers
from ...errors import InputError
from ...faults.compiler import Compiler
from ...rig.rig import Rig
from ...scenario.model import Scenario
from ..events import no_events
from ..node import WARNING_PERIOD, PolledNode
from ..qos import RELIABLE
from ..relay_plan import RelayPlan
from ..routes import is_tf
from ..status import Status
from .control import Control, declare_scenario
from .diagnostics import DIAGNOSTICS_TOPIC, as_diagnostics
from .graph_checks import GraphChecks, rivalry
from .incidents import Incidents
from .ledger_outlet import LedgerOutlet
from .message_path import MessagePath
from .relay_table import RelayTable
from .scenario_check import check_scenario_fits
from .self_diagnosis import SelfDiagnosis

IDLE_PERIOD = 0.02
DISCOVERY_PERIOD = 0.25
REPORT_PERIOD = 1.0
STACK_SIDE_CALLS = 2
# A fault in plain Python keeps the GIL this long at a time, and a tf message needs it several times over.
SWITCH_INTERVAL = 0.0005


@dataclass(frozen=True)
class Checks:
    """What the injector is to allow of the ROS graph."""

    observers: Sequence[str] = ()  # nodes that may read the clean topics
    is_exclusive: bool = False  # a second publisher on an output ends the run


class InjectorNode(PolledNode):
    """The injector node: it finds topics, takes commands and reports. `MessagePath` moves the messages."""

    def __init__(
        self,
        context: Context,
        scenario: Scenario,
        rig: Rig,
        workers: Workers,
        plan: RelayPlan,
        ledger: LedgerFile,
        checks: Checks,
        compiler: Compiler,
        sensor_context: Context | None = None,
    ) -> None:
        """With `sensor_context`, it bridges: inputs and the clock are read in that context's domain."""
        sys.setswitchinterval(SWITCH_INTERVAL)
        super().__init__("injector", context=context)
        self._sensors: PolledNode = self
        if sensor_context is not None:
            self._sensors = PolledNode(
                "injector", context=sensor_context, enable_rosout=False, start_parameter_services=False
            )
        scenario = declare_scenario(self, scenario)
        check_scenario_fits(scenario, plan)

        self.engine = Engine(scenario, rig, workers=workers)
        self._compiler, self.engine.compiling = compiler, compiler.pending
        self._ledger, self._checks, self._incidents = ledger, checks, Incidents()
        self._path = MessagePath(
            self._sensors, self.engine, LedgerOutlet(self, self.engine, ledger, self._incidents)
        )
        self.table = RelayTable(self._sensors, self, self.engine, plan, self._path)
        self._graph_checks = GraphChecks(self._sensors, self, checks.observers)
        self._diagnosis = SelfDiagnosis(
            self._sensors, self.engine, self.table, self._graph_checks, self._incidents, workers
        )
        self._control = Control(self, self.engine, self.table, self._take_change)
        self._discovered = self._reported = self._served = -math.inf
        self._last_seen: set[Hashable] = set()

        self._diagnostics = self.create_publisher(
            DiagnosticArray, DIAGNOSTICS_TOPIC, RELIABLE.profile(10), event_callbacks=no_events()
        )
        self.create_service(Trigger, "~/status", self._answer_status)

    def spin_until_compiled(self) -> None:
        """Relay while the compiler works. Messages pass untouched by the faults that it has not reached."""
        while self.engine.compiling and not self.stop_requested.is_set():
            self._compiler.first = [spec.type for spec in self.engine.scenario.faults]
            if self._compiler.failure:
                raise self._compiler.failure
            self._sensors.serve(self.poll())
            self.engine.compiling = self._compiler.pending

    def spin(self) -> None:
        while not self.stop_requested.is_set():
            self._sensors.serve(self.poll())

    def poll(self) -> float:
        self._path.catch_up()
        self._control.mirror()
        now = time.monotonic()
        if now - self._discovered >= DISCOVERY_PERIOD:
            self._discovered = now
            self.table.update()
        if self.table.inputs.refresh_if_due():
            self.table.follow_needs()  # before a new topic's first message is taken
            self._diagnosis.watch_clock()
            for relay in self.table.relays.values():
                relay.raise_any_failure()
        if now - self._reported >= REPORT_PERIOD:
            self._reported = now
            self._report()
        if self._sensors is not self:
            self._serve_stack_side(now)
        return self._longest_wait()

    def status(self) -> Status:
        return Status(
            node=self.get_fully_qualified_name(),
            armed=any(progress.is_armed for progress in self.engine.fault_progress()),
            ledger=str(self._ledger.path.resolve()),
            last_set=self._control.last_set,
            compiling=tuple(sorted(self.engine.compiling)),
            **self._diagnosis.findings()._asdict(),
        )

    def finish(self) -> None:
        for topic in self._path.stop():
            self.get_logger().info(f"Restored the transforms on {topic}.")
        if self._sensors is not self:
            self._sensors.destroy_node()

    def _longest_wait(self) -> float:
        """Under sim time, /clock ends the wait."""
        release, now = self.engine.next_release, self.engine.timeline.clock
        if release is None or now is None or self._sensors.uses_sim_time:
            return IDLE_PERIOD
        return min(max((release - now) / SECOND, 0), IDLE_PERIOD)

    def _serve_stack_side(self, now: float) -> None:
        """In a bridge, only control calls and a copy of /clock come in there, and they can wait a little."""
        if now - self._served >= IDLE_PERIOD / 2:
            self._served = now
            for _ in range(STACK_SIDE_CALLS):
                self.serve(0)

    def _take_change(self) -> None:
        """Before the caller gets its answer, new topics are taken up and static tf is sent again."""
        self.table.update()
        self._path.catch_up()

    def _report(self) -> None:
        if self._checks.is_exclusive:
            self._refuse_rivals()
        status = self.status()
        self._diagnostics.publish(as_diagnostics(status, self._sensors.get_clock().now().to_msg()))
        # Incidents were logged as they happened. The rest are told apart by their text, less its counts.
        lasting = (each for each in status.problems if (each.kind, each.topic) not in self._incidents.counts)
        seen = {(each.topic, each.level, re.sub(r"\d+", "", each.text)): each for each in lasting}
        # One look can catch a node that is still starting, so it takes two in a row.
        for key, problem in seen.items():
            if key in self._last_seen:
                self.warn(problem.text, key, WARNING_PERIOD if problem.level == "error" else math.inf)
        self._last_seen = {*seen}

    def _refuse_rivals(self) -> None:
        for topic in self.table.plan.routes:
            # One with our own name may be a killed injector that the graph has yet to forget.
            names = self._graph_checks.rivals(relay := self.table.relays[topic])
            rivals = [name for name in names if name != self.get_fully_qualified_name()]
            if rivals and not is_tf(topic):
                raise InputError(rivalry(relay, rivals))

    def _answer_status(self, request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        status = self.status()
        response.success = not any(problem.level == "error" for problem in status.problems)
        response.message = status.model_dump_json()
        return response
