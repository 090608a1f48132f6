"""Pictures of training runs, and of a table on a grid."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import EngFormatter

from ..models.errors import Invalid
from ..models.files import load_policy
from ..models.files.atomic import write_atomically
from ..models.policy import Policy
from ..models.spaces import DiscreteStates
from .records import COLUMNS, Measurement, RunFolder

FORMATS = (".png", ".svg", ".pdf")
_ARROWS = {"up": "↑", "down": "↓", "left": "←", "right": "→"}


def plot(policy_files: Sequence[Path], out: Path) -> None:
    """The files' runs, overlaid, and beside them a heatmap for each table on a grid."""
    if out.suffix.lower() not in FORMATS:
        raise Invalid(f"expected a file ending in {', '.join(FORMATS)}", "--out")
    stems = [file.stem for file in policy_files]
    runs, grids = {}, {}
    for file in policy_files:
        label = (file.stem if stems.count(file.stem) == 1 else str(file)).replace("$", r"\$")
        policy, metrics = load_policy(file), RunFolder(file).metrics
        if metrics.exists():
            runs[label] = _read_metrics(metrics)
        if isinstance(policy.description.states, DiscreteStates) and policy.description.states.grid:
            grids[label] = policy
        elif not metrics.exists():
            raise Invalid(f"there is nothing to draw: {metrics} is missing", str(file))
    widths = [7.5] * bool(runs) + [5.5] * bool(grids)
    figure = Figure(figsize=(sum(widths), 8 if runs else 5), layout="constrained")
    panels = figure.subfigures(1, len(widths), squeeze=False, width_ratios=widths)[0]
    if runs:
        _draw_runs(panels[0], runs)
    if grids:
        places = panels[-1].subplots(len(grids), squeeze=False)[:, 0]
        for axes, (label, policy) in zip(places, grids.items(), strict=True):
            _draw_grid(axes, label, policy)
    picture = io.BytesIO()
    figure.savefig(picture, format=out.suffix[1:].lower(), dpi=100)
    write_atomically(out, picture.getvalue())


def _read_metrics(path: Path) -> Any:
    try:
        with warnings.catch_warnings(action="error"):
            rows = np.genfromtxt(path, delimiter=",", names=True, ndmin=1, encoding="utf-8-sig")
        scores = [name for name in Measurement._field_defaults if name in (rows.dtype.names or ())]
        return rows[[*COLUMNS, *scores]]
    except (ValueError, KeyError, IndexError, UserWarning):
        raise Invalid(f"expected the columns {','.join(COLUMNS)}", str(path)) from None


def _draw_runs(panel: SubFigure, runs: dict[str, Any]) -> None:
    returns, epsilon, loss, max_q = panel.subplots(4, sharex=True, height_ratios=[3, 1, 1.5, 1.5])
    self_play = all("score_against_random" in run.dtype.names for run in runs.values())
    for number, (label, run) in enumerate(runs.items()):
        colour = f"C{number}"
        if self_play:
            lines, dots = _present(run, "score_against_random"), "score_against_earlier"
        else:
            lines, dots = _smooth(run, "training_return"), "evaluation_return"
        returns.plot(*lines, color=colour, label=label)
        returns.plot(*_present(run, dots), ".", color=colour, alpha=0.55)
        epsilon.plot(run["steps"], run["epsilon"], color=colour)
        loss.plot(*_smooth(run[run["loss"] > 0], "loss"), color=colour)
        max_q.plot(*_present(run, "max_q"), color=colour)
    measure, title = "return", "Return while training (lines) and when greedy (dots)"
    if self_play:
        measure, title = "score", "Against random play (lines) and its last version (dots)"
    returns.set_title(title, loc="left")
    returns.legend(frameon=False)
    _leave_out_early_disasters(returns)
    epsilon.set_ylim(-0.05, 1.05)
    if any((run["loss"] > 0).any() for run in runs.values()):
        loss.set_yscale("log")
    max_q.set_xlabel("environment steps")
    max_q.xaxis.set_major_formatter(EngFormatter(sep=""))
    for axes, name in ((returns, measure), (epsilon, "ε"), (loss, "loss"), (max_q, "max Q")):
        axes.set_ylabel(name)
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)


def _leave_out_early_disasters(axes: Axes) -> None:
    """A few returns in the thousands would flatten everything that came after them."""
    values = np.concatenate([line.get_ydata() for line in axes.lines])
    if len(values):
        usual, top = np.median(values), values.max()
        if top > usual and values.min() < (floor := usual - 10 * (top - usual)) and usual < 0:
            axes.set_ylim(floor, top + (top - floor) / 20)


def _present(run: Any, column: str) -> tuple[Any, Any]:
    rows = run[np.isfinite(run[column])]
    return rows["steps"], rows[column]


def _smooth(run: Any, column: str) -> tuple[Any, Any]:
    """At most 150 points, each the mean of those that it stands for."""
    steps, values = _present(run, column)
    size = len(steps) // 150 + 1
    groups = [slice(start, start + size) for start in range(0, len(steps), size)]
    return [steps[group].mean() for group in groups], [values[group].mean() for group in groups]


def _draw_grid(axes: Axes, label: str, policy: Policy) -> None:
    states, names = policy.description.states, policy.description.actions.names
    assert isinstance(states, DiscreteStates) and states.grid
    cells = [str(cell) for cell in range(states.grid[0] * states.grid[1])]
    q_values, known = np.array(policy.values.q_values(cells)), policy.values.known(cells)
    image = axes.imshow(np.where(known, q_values.max(axis=1), np.nan).reshape(states.grid))
    axes.set_facecolor("0.85")
    for cell in np.flatnonzero(known).tolist():
        action, (row, column) = q_values[cell].argmax(), divmod(cell, states.grid[1])
        mark = _ARROWS.get(names[action].lower() if names else "", str(action))
        ink = "black" if np.asarray(image.norm(q_values[cell].max())) > 0.6 else "white"
        axes.text(column, row, mark, ha="center", va="center", color=ink, fontsize=15)
    axes.set(xticks=[], yticks=[])
    axes.set_title(f"{label}: best action and its value", loc="left")
    axes.figure.colorbar(image, ax=axes, location="bottom", label="max Q (grey: never acted in)")
