"""`qloop convert`."""

from pathlib import Path
from typing import Any

import click

from ..models.errors import Invalid
from .growth import growth_options
from .options import FILE
from .reports import read_policy, write_policy


def _shape(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> tuple[int, ...] | None:
    return (
        None
        if text is None
        else tuple(click.IntRange(1)(side) for side in text.replace("x", ",").split(","))
    )


@click.command()
@click.argument("source", metavar="IN", type=FILE)
@click.argument("out", type=FILE)
@click.option(
    "--layout",
    type=click.Choice(["states-first", "actions-first", "indexed", "plain", "triples"]),
    help="For a table that can be read two ways. indexed: a row begins with its state; "
    "plain: it is all values; triples: it is a state, an action and a value.",
)
@click.option(
    "--state-columns",
    metavar="N|NAME,…",
    help="A table's columns that make its state: the first N, or these. With 0, a row's number is.",
)
@click.option(
    "--value-columns",
    metavar="N|NAME,…",
    help="A table's columns that hold its Q-values: the last N, or these.",
)
@click.option(
    "--missing",
    metavar="VALUE",
    type=click.FloatRange(-1e30, 1e30),
    help="What the values that a table lacks count as; by default, worse than all others.",
)
@click.option("--field", help="Which field of the file holds the table or the network.")
@click.option(
    "--activation", type=click.Choice(["relu", "tanh"]), help="Between a state_dict's layers."
)
@click.option(
    "--state-shape", callback=_shape, help="What a TorchScript module takes, such as 4,84,84."
)
@click.option(
    "--gamma", type=click.FloatRange(0, 1), help="The γ that another program trained it with."
)
@click.option(
    "--add-inputs", type=click.IntRange(1), help="How many numbers to add to the end of a state."
)
@growth_options
def convert(
    source: Path,
    out: Path,
    add_inputs: int | None,
    add_fields: dict[str, Any] | None,
    add_actions: int | list[str] | None,
    **reading: Any,
) -> None:
    """Convert a policy file, qloop's or another program's.

    IN is a table (.json, .csv, .npy) or a network (.safetensors, TorchScript, a state_dict, or a
    Stable-Baselines3 .zip). OUT is .json, .csv or .npy for a table, and .pt, .safetensors, .pt2
    or .onnx for a network.
    """
    from ..models.files.foreign import Reading
    from ..models.growth import grown, with_more_inputs
    from ..models.policy import spaces_of, spaces_text

    if out.exists() and source.exists() and out.samefile(source):
        raise Invalid(
            "qloop never writes over the file that it reads: choose another name", str(out)
        )
    if reading["gamma"] is not None and out.suffix.lower() in (".csv", ".npy"):
        raise Invalid(f"has no effect, since a {out.suffix} file holds no γ", "--gamma")
    policy = read_policy(source, Reading(**reading))
    if add_inputs:
        policy = with_more_inputs(policy, add_inputs)
    if add_fields or add_actions:
        policy = grown(policy, spaces_of(policy.description).plus(add_fields, add_actions))
    write_policy(policy, out)
    click.echo(f"Wrote {out}: {spaces_text(policy.description)}.")
