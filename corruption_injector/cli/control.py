"""The verbs that talk to a running injector."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from ..errors import FaultNotDeliveredError, InputError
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
    """Remove faults from a running injector, by id or type. Without any, disarm it."""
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
    """Show a running injector's faults and topics, and check its wiring."""
    from .status_view import print_status

    with _connect(node, timeout) as injector:
        answer = injector.status()
    if as_json:
        click.echo(answer.model_dump_json())
    else:
        print_status(answer)
    return CHECK_FAILED if check and any(problem.level == "error" for problem in answer.problems) else 0


def _connect(node: str, timeout: float) -> InjectorClient:
    from ..ros.client import InjectorClient

    return InjectorClient(node, timeout=timeout)
