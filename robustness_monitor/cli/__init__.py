"""The `sensor-faults` command."""

import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from corruption_injector.cli import VERBS
from corruption_injector.cli.options import join_fault_settings
from corruption_injector.errors import InputError, suggest
from corruption_injector.stop_signals import interrupted_by_stop_signals

from .demo import demo
from .detect import detect
from .doctor import doctor
from .drive import drive
from .fuse import fuse
from .fusion_bench import fusion_bench
from .health import health
from .monitor import monitor
from .report import report
from .score import score
from .search import search
from .sweep import sweep
from .views import views

BAD_INPUT, INTERRUPTED = 2, 130


class _Verbs(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List each command with its whole first sentence, which click would cut short."""
        with formatter.section("Commands"):
            formatter.write_dl([(name, each.get_short_help_str(200)) for name, each in self.commands.items()])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.commands and not ctx.resilient_parsing:
            raise InputError(f"Unknown command '{cmd_name}'. {suggest(cmd_name, self.commands)}")
        return super().get_command(ctx, cmd_name)


@click.group(
    cls=_Verbs,
    commands=[
        demo,
        *VERBS,
        detect,
        health,
        fuse,
        monitor,
        score,
        fusion_bench,
        sweep,
        search,
        drive,
        report,
        views,
        doctor,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="sensor_faults")
def command() -> None:
    """Inject faults into ROS 2 sensor topics and bags, and score what they do to your stack.

    `sensor-faults COMMAND --help` lists a command's options. Live commands pass --ros-args, and all that
    follows it, to ROS.
    """


def main(*verb: str) -> NoReturn:
    # Nodes run side by side, and these libraries' idle threads spin on cores that the others need.
    for variable in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(variable, "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the locale cannot spell
    with interrupted_by_stop_signals():
        sys.exit(run([*verb, *sys.argv[1:]]))


def run(arguments: Sequence[str]) -> int:
    """Expected failures become one line and an exit status."""
    split = arguments.index("--ros-args") if "--ros-args" in arguments else len(arguments)
    own, for_ros = join_fault_settings(arguments[:split]), list(arguments[split:])
    try:
        return command.main(own or ["--help"], "sensor-faults", standalone_mode=False, obj=for_ros) or 0
    except (click.Abort, KeyboardInterrupt):
        click.echo("Interrupted.", err=True)
        return INTERRUPTED
    except click.UsageError as error:
        problem = (
            f"{error.format_message()} See `{error.ctx.command_path if error.ctx else 'sensor-faults'} --help`."
        )
    except InputError as error:
        problem = str(error)
    except OSError as error:
        place = f" '{error.filename}'" if error.filename else ""
        problem = f"Cannot read or write{place}: {error.strerror or error}."
    click.echo(f"Error: {problem}", err=True)
    return BAD_INPUT
