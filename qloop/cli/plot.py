"""`qloop plot`."""

from pathlib import Path

import click

from .options import FILE


@click.command()
@click.argument("files", nargs=-1, required=True, type=FILE)
@click.option(
    "--out", type=FILE, help="A .png, .svg or .pdf file; by default the first file's name."
)
def plot(files: tuple[Path, ...], out: Path | None) -> None:
    """Draw the training runs that made these policy files, overlaid.

    A table on a grid also gets a heatmap of its values, with its actions as arrows.
    """
    from ..training import plots

    out = out or files[0].with_suffix(".png")
    plots.plot(files, out)
    click.echo(f"Wrote {out}.")
