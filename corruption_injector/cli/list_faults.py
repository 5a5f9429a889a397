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
            unit = f" [{schema['unit']}]" if schema.get("unit") else ""
            about = f"{schema['description']}. " if "description" in schema else ""
            say(f"    {name}{unit}: {about}{_values(schema)}".rstrip() + _bounds(schema))


def _bounds(schema: dict[str, Any]) -> str:
    own = next(iter(schema.get("anyOf", ())), {}) | schema
    if "enum" in own:
        return f" (one of {', '.join(own['enum'])})"
    words = {
        "minimum": "from",
        "ge": "from",
        "exclusiveMinimum": "above",
        "gt": "above",
        "maximum": "to",
        "le": "to",
    }
    limits = [f"{word} {own[key]:g}" for key, word in words.items() if key in own]
    return f" ({' '.join(limits)})" if limits else ""


def _values(schema: dict[str, Any]) -> str:
    if any(schema.get("levels", ())):
        return "By severity: " + ", ".join(f"{level:.3g}" for level in schema["levels"])
    return "" if schema.get("default") in (None, []) else f"Default: {schema['default']}"
