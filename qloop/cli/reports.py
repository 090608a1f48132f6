"""What several commands tell the user, in the same words."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from ..models.files.foreign import Reading
    from ..models.policy import Evaluation, Policy
    from ..training.self_play.results import Results


def read_policy(file: Path, reading: "Reading | None" = None) -> "Policy":
    """Says how a file that qloop did not write was understood."""
    from ..models.files import load_policy
    from ..models.policy import read_note

    policy = load_policy(file, reading)
    if note := read_note(policy.description):
        click.echo(f"Read {file}: {note}.", err=True)
    return policy


def write_policy(policy: "Policy", out: Path) -> None:
    from ..models.files import encode_for

    write_keeping(encode_for(policy, out), out)


def write_keeping(content: bytes, out: Path) -> None:
    """A policy that this replaces may be the only copy of a long run."""
    from ..models.files import OWN_FORMATS
    from ..models.files.atomic import write_atomically

    if out.suffix.lower()[1:] in OWN_FORMATS and out.exists() and out.read_bytes() != content:
        from ..training.records import RunFolder

        click.echo(f"The earlier {out} is kept as {RunFolder(out).keep_replaced()}.", err=True)
    write_atomically(out, content)


def returns_text(evaluation: "Evaluation") -> str:
    """± is two standard errors of the mean."""
    deviation = round(evaluation.std_return, 12)
    margin = 2 * deviation / evaluation.episodes**0.5
    return (
        f"mean return {evaluation.mean_return:.4g} ± {margin:.2g} (standard deviation "
        f"{deviation:.3g}) over {evaluation.episodes:,} episodes"
    )


def results_text(results: "Results") -> str:
    low, high = results.interval
    return (
        f"won {results.wins:,}, drew {results.draws:,} and lost {results.losses:,} of "
        f"{results.games:,} games: a score of {results.score:.1%} "
        f"(95% interval {low:.1%} to {high:.1%})"
    )


def note_if_interrupted(ended: int, episodes: int) -> None:
    if not ended:
        raise click.ClickException("interrupted before the first episode ended")
    if ended < episodes:
        click.echo(f"Interrupted after {ended:,} of {episodes:,} episodes.", err=True)


def echo_returns(returns: list[float], episodes: int, as_json: bool, **more: Any) -> None:
    """There are fewer returns than `episodes` after Ctrl-C."""
    import msgspec

    from ..training.evaluation import summarise

    note_if_interrupted(len(returns), episodes)
    evaluation = summarise(returns)
    figures = msgspec.structs.asdict(evaluation) | more
    click.echo(json.dumps(figures) if as_json else returns_text(evaluation))
