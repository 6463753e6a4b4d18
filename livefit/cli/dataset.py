"""livefit dataset"""

from importlib import resources

import click

_FILES = {file.name: file for file in (resources.files("livefit.cli") / "datasets").iterdir()}


@click.command(epilog="Example: livefit dataset trees.csv > trees.csv")
@click.argument("name", type=click.Choice(sorted(_FILES)))
def dataset(name: str) -> None:
    """Print one of the guides' data files. Its first line gives its origin."""
    click.echo(_FILES[name].read_bytes(), nl=False)
