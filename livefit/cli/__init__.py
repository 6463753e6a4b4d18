"""The command line. Each command imports what it needs when it runs, so that --help is quick."""

import click

from livefit.cli.backup import backup
from livefit.cli.demo import demo
from livefit.cli.serve import serve


@click.group(commands=[serve, backup, demo])
@click.version_option(package_name="livefit")
def main() -> None:
    """Linear regression on data that never stops."""
