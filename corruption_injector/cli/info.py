from pathlib import Path

import click

from .options import PATH, msg_path_option


@click.command()
@click.argument("path", metavar="BAG", type=PATH)
@click.option("--json", "as_json", is_flag=True, help="Print it as one line of JSON.")
@msg_path_option
def info(path: Path, as_json: bool, msg_paths: tuple[Path, ...]) -> None:
    """Show a bag's topics, their layouts, its tf tree, and the faults that apply."""
    from ..bags.reader import open_bag
    from ..bags.survey import survey
    from .info_view import print_survey

    with open_bag(path, msg_paths) as bag:
        found = survey(bag)
    if as_json:
        click.echo(found.model_dump_json())
    else:
        print_survey(path, found)
