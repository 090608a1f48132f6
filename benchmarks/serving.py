"""Requests a second, beside mosec, FastAPI and plain Flask. Needs Linux, two cores and wrk."""

import json
import os
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import click
import numpy as np

from . import contestants, sockets
from .contestants import HEADERS, LARGE, MOSEC, PEERS, SMALL
from .load import LOAD_CORE, first_answer, spread, wrk

# The network, the route, and the connections.
ROWS = {
    "/act, 1 connection": (SMALL, "act", 1),
    "/act, 32 connections": (SMALL, "act", 32),
    "WebSocket act, 32 connections": (SMALL, "stream", 32),
    "/q, 256 states a request": (SMALL, "q", 32),
    "large network, 1 connection": (LARGE, "act", 1),
    "large network, 32 connections": (LARGE, "act", 32),
}
Rates = dict[str, dict[str, list[float]]]


def measure(sizes: Sequence[int], names: list[str], rounds: int, rates: Rates) -> None:
    states = np.random.default_rng(1).normal(size=(256, sizes[0])).astype(np.float32).tolist()
    with contestants.network_files(sizes) as folder, ExitStack() as servers:
        ours = servers.enter_context(contestants.qloop(folder, "net.pt")).url + "/v1/policies/net/"
        urls = {name: servers.enter_context(contestants.peer(name, folder)).url for name in names}
        expected = first_answer(ours + "q", {"states": states}, HEADERS)
        first_answer(ours + "transitions", [], HEADERS)
        time.sleep(2)  # for the learner to finish importing torch
        for url in urls.values():
            theirs = first_answer(url, {"states": states}, {})
            np.testing.assert_allclose(theirs["q_values"], expected["q_values"], atol=1e-5)
            assert first_answer(url, {"state": states[0]}, {})["action"] == expected["actions"][0]
        for row, (network, route, connections) in list(ROWS.items()) * rounds:
            if network != sizes:
                continue
            message = {"states": states} if route == "q" else {"state": states[0]}
            if route == "stream":
                text = json.dumps({"op": "act", **message}).encode()
                rates[row]["qloop"].append(
                    sockets.flat_out(ours + route, text, HEADERS, connections, 1)
                )
                continue
            for name, url in {"qloop": ours + route, **urls}.items():
                if MOSEC.get(name, 1) <= connections:
                    rate = wrk(url, message, HEADERS if name == "qloop" else {}, connections, 1)
                    rates[row][name].append(rate * (len(states) if route == "q" else 1))


def report(rates: Rates, chart: Path | None) -> None:
    ratios = {}
    print("| Work | qloop | mosec, at its best | Ratio | FastAPI | plain Flask |")
    for row in ROWS:
        peers = rates[row.replace("WebSocket ", "/")]
        best = max(
            (name for name in peers if name in MOSEC),
            key=lambda name: median(peers[name]),
            default=None,
        )
        ours = rates[row]["qloop"]
        if best is None:
            print(f"| {row} | {spread(ours)} |")
            continue
        others = [median(peers[name]) for name in ("FastAPI", "plain Flask")]
        ratios[row] = [
            rate / median(peers[best]) for rate in (median(ours), median(peers[best]), *others)
        ]
        cells = [row, spread(ours), f"{spread(peers[best])}: {best}", f"{ratios[row][0]:.2f}"]
        print("|", " | ".join(cells + [f"{rate:,.0f}" for rate in others]), "|")
    if chart:
        draw(ratios, chart)


def draw(ratios: dict[str, list[float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.8), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(ratios))
    colours = {
        "qloop": "#2563eb",
        "mosec": "#6b7280",
        "FastAPI": "#a8afba",
        "plain Flask": "#d5d9e0",
    }
    for at, (name, colour) in enumerate(colours.items()):
        bars = axes.barh(
            places + at / 5, [row[at] for row in ratios.values()], 0.19, color=colour, label=name
        )
        if name == "qloop":
            axes.bar_label(bars, fmt="%.1f×", padding=3)
    axes.set(
        yticks=places + 0.3,
        yticklabels=list(ratios),
        xlabel="throughput, as a multiple of mosec's best",
    )
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=4, frameon=False)
    figure.savefig(path, dpi=100)


@click.command()
@click.option("--rounds", default=3, help="How many times each contestant has each row.")
@click.option("--alone", is_flag=True, help="Leave the peers out.")
@click.option("--chart", type=click.Path(path_type=Path), help="Also draw the result.")
def main(rounds: int, alone: bool, chart: Path | None) -> None:
    os.sched_setaffinity(0, [int(LOAD_CORE)])
    rates: Rates = defaultdict(lambda: defaultdict(list))
    for sizes in (SMALL, LARGE):
        measure(sizes, [] if alone else PEERS, rounds, rates)
    report(rates, chart)


if __name__ == "__main__":
    main()
