"""The arguments and options that several commands take."""

import os
from pathlib import Path

import click

FILE = click.Path(dir_okay=False, path_type=Path)
episodes_option = click.option(
    "--episodes", default=100, type=click.IntRange(1), show_default=True, help="How many to play."
)
seed_option = click.option(
    "--seed", default=0, type=click.IntRange(0), show_default=True, help="The first episode's seed."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
url_option = click.option(
    "--url",
    default=lambda: f"http://127.0.0.1:{os.environ.get('QLOOP_PORT', 8000)}",
    envvar="QLOOP_URL",
    show_default="this machine, on QLOOP_PORT or 8000",
    show_envvar=True,
    help="Where the service is. If it needs a key, put one in QLOOP_KEY.",
)
