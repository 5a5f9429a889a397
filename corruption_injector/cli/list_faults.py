import json
from typing import Any

import click

from .terminal import say


@click.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def list_faults(as_json: bool) -> None:
    """Print the faults and their parameters."""
    from ..faults.registry import all_faults

    faults = [fault.describe() for fault in all_faults()]
    if as_json:
        click.echo(json.dumps(faults, indent=2))
        return
    for fault in faults:
        say(f"{fault['name']} ({', '.join(fault['applies_to'])}): {fault['summary']}")
        for name, schema in fault["params"].items():
            unit = f" [{schema['unit']}]" if schema["unit"] else ""
            say(f"    {name}{unit}: {schema['description']}. {_values(schema)}".rstrip())


def _values(schema: dict[str, Any]) -> str:
    if "levels" in schema:
        return "By severity: " + ", ".join(f"{level:.3g}" for level in schema["levels"])
    return "" if schema["default"] is None else f"Default: {schema['default']}"
