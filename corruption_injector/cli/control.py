"""The verbs that talk to a running injector."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from ..errors import FaultNotDeliveredError, InputError
from ..long_lived import long_lived
from .options import Seconds, options
from .terminal import say, warn

if TYPE_CHECKING:
    from ..ros.client import InjectorClient

CONFIRM_SECONDS = 3.0
CHECK_FAILED = 1

client_options = options(
    click.option(
        "--node", default="/injector", metavar="NAME", help="The injector's name (default /injector)."
    ),
    click.option("--timeout", type=Seconds(), default=10.0, help="How long to wait for it (default 10s)."),
)


@click.command("set")
@click.argument("fault", metavar="NAME[:SEVERITY][@TOPIC]")
@click.argument("pairs", metavar="[KEY=VALUE]...", nargs=-1)
@click.option("--for", "duration", type=Seconds(), help="End it after this long, on the injector's clock.")
@client_options
def set_fault(fault: str, pairs: tuple[str, ...], duration: float | None, node: str, timeout: float) -> None:
    """Switch a fault on in a running injector, or change it.

    KEY is one of a scenario's keys for a fault, such as ramp, or one of this fault's parameters.
    `sensor-faults list NAME` shows both.

    Setting the same fault and topic again replaces it, and restarts its schedule and counts. A change that is
    wrong, or has no topic to work on, is refused and changes nothing. The command returns once the fault has
    hit a message, or warns after 3 s. A fault that needs boxes skips frames until it has subscribed to them.

    \b
    With ROS's own tools, where the `scenario` parameter shows what is in force:
      ros2 param set /injector set "fog:3@/lidar/points duration=10s"
      ros2 param set /injector scenario "'faults: [{type: fog}]'"
    The inner quotes keep `ros2 param` from parsing the YAML.
    """
    settings = {} if duration is None else {"duration": str(duration)}
    for pair in pairs:
        key, _, value = pair.partition("=")
        if not value or key in (*settings, "fault"):
            raise InputError(f"'{pair}' should be a KEY=VALUE whose key comes once, such as ramp=2s.")
        settings[key] = value
    with _connect(node, timeout) as injector:
        fault_id = injector.set(fault, **settings)
        state = injector.status().fault(fault_id)
        if state and state.state == "on":
            try:
                injector.wait_until_applied(fault_id, CONFIRM_SECONDS)
            except FaultNotDeliveredError as error:
                say(f"{fault_id} is set.")
                warn(str(error))
                return
        status = injector.status()
    if state := status.fault(fault_id):
        progress = "is being applied" if state.hits else f"is set ({state.state})"
        ending = f", for another {state.remaining:.1f}s" if state.remaining else ""
        say(f"{fault_id} {progress} on {', '.join(state.topics) or 'no topic yet'}{ending}.")
        for problem in status.problems:
            if problem.topic in state.topics:
                warn(problem.text)


@click.command()
@click.argument("faults", metavar="[FAULT]...", nargs=-1)
@client_options
def clear(faults: tuple[str, ...], node: str, timeout: float) -> None:
    """Remove faults from a running injector, by id or type, or else all of them.

    Static tf is restored, queued messages go out clean, and those that a fault was holding back are dropped.
    A message that is being processed still comes out faulted.

    \b
    With ROS's own tools:
      ros2 param set /injector clear fog
      ros2 service call /injector/clear std_srvs/srv/Trigger
    """
    with _connect(node, timeout) as injector:
        before = injector.status()
        for name in faults or ("all",):
            injector.clear(name)
        after = injector.status()
    cleared = [fault.id for fault in before.faults if not after.fault(fault.id)]
    state = "still armed" if after.armed else "idle"
    say(f"Cleared {', '.join(cleared) or 'nothing'}. The injector is {state}.")


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print it as one line of JSON.")
@click.option("--check", is_flag=True, help="Exit with status 1 if it shows an error.")
@client_options
def status(as_json: bool, check: bool, node: str, timeout: float) -> int:
    """Show a running injector's faults and topics, and check its wiring.

    For each topic, ms and p99 are the median and the 99th percentile of the latency that the injector added
    to the last 200 messages, without injected delay. The same status goes to /diagnostics once a second, and
    is served by /injector/status (std_srvs/srv/Trigger). An error spoils the test as it stands; a warning
    could, or did.

    \b
    Errors, by their kind in --json:
      bypass            A node still reads a clean topic that a fault targets.
                        Recorders, RViz, `ros2 topic`, the monitor and each
                        --observer may. On other topics it is a warning.
      second_publisher  Another node publishes on an output. A warning on tf.
      no_consumer       Nothing subscribes to a targeted output.
      qos_mismatch      A consumer asks for more than the sensor offers, or
                        for another type.
      not_relayed       A node waits on a /faulted topic that nothing serves.
      starved           An input has no publisher, or has been silent for 2 s
                        and five of its periods.
      type              An input's type is not installed, or is ambiguous.
      not_applied       A fault has ended, or been due for 5 s, without a hit.
      compiling         A fault cannot be applied yet, on the first start.
      clock             /clock is silent. A warning if it is ignored, or has
                        several publishers.

    \b
    Errors for 10 s, and then warnings:
      lost              DDS lost messages on their way in.
      shed              The injector was overloaded, and discarded a message.
      failed, skipped   A fault raised an exception, or could not be applied.
      ledger            The ledger file could not be written.

    \b
    Warnings:
      unreachable       A fault cannot change its sensor's topic, such as raw
                        LiDAR packets.
      slow              p99 is over 20 ms, and over the topic's period.
      epoch             Stamps are over an hour from the injector's clock.
      same_name         Two nodes have the injector's name. A killed one stays
                        in the graph for about 20 s.
      workers           A worker process died or hung, so faults run on fewer
                        cores.

    Losses between the injector and a consumer cannot be seen. An overflow of the injector's own subscription
    is counted only with Fast DDS on Jazzy or later, on a topic with one publisher. On Humble, the latency
    leaves out time spent waiting in that subscription.
    """
    from .status_view import print_status

    with _connect(node, timeout) as injector:
        answer = injector.status()
    if as_json:
        click.echo(answer.model_dump_json())
    else:
        print_status(answer)
    return CHECK_FAILED if check and any(problem.level == "error" for problem in answer.problems) else 0


def _connect(node: str, timeout: float) -> InjectorClient:
    with long_lived():
        from ..ros.client import InjectorClient

        return InjectorClient(node, timeout=timeout)
