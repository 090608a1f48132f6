"""The commands that run a service: `serve`, `learn` and `demo`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ..models.errors import Invalid, unknown_name
from ..service.processes import set_up_logging
from ..service.settings import Settings

_OTHER_VARIABLES = ["QLOOP_ADMIN_KEY", "QLOOP_KEY", "QLOOP_URL"]
_SHORTEST_KEY = 16


def _setting(name: str, description: str, **options: Any) -> Callable[[Any], Any]:
    """An option that takes its default from `Settings`, and can be given in the environment."""
    return click.option(
        f"--{name.replace('_', '-')}",
        default="" if name == "origins" else getattr(Settings, name),
        envvar=f"QLOOP_{name.upper()}",
        show_default=True,
        show_envvar=True,
        help=description,
        **options,
    )


log_format_option = _setting(
    "log_format", "How messages are written.", type=click.Choice(["text", "json"])
)
store_option = _setting(
    "store", "Where what is learned is kept: a folder, or postgresql://…", metavar="DIR|URL"
)


def _origins(_context: click.Context, _option: click.Parameter, text: str) -> tuple[str, ...]:
    return tuple(origin.rstrip("/").lower() for origin in text.replace(",", " ").split())


def retention_options(command: Any) -> Any:
    for name, description in {
        "keep_ids_hours": "How long a message's id is remembered.",
        "keep_gb": "How much of the log is kept, for all policies together.",
        "keep_days": "How long the log is kept.",
    }.items():
        command = _setting(name, description, type=click.FloatRange(0, 1e6))(command)
    return command


@click.command()
@click.argument(
    "paths", nargs=-1, envvar="QLOOP_PATHS", type=click.Path(exists=True, path_type=Path)
)
@_setting("host", "The address to listen on.")
@_setting("port", "The port to listen on; 0 picks a free one.", type=click.IntRange(0, 65535))
@_setting(
    "workers",
    "How many processes answer requests; 0 follows the CPU limit.",
    type=click.IntRange(0),
)
@store_option
@_setting(
    "max_lag",
    "How many transitions may await the learner before posts get 429.",
    type=click.IntRange(1),
)
@_setting("max_states", "How many states a table may grow to.", type=click.IntRange(1))
@retention_options
@_setting(
    "origins",
    "Web pages that may call, such as https://game.example, with commas between.",
    type=str,
    callback=_origins,
)
@_setting(
    "rate_limit",
    "Requests or transitions a second from one sender; 0 limits only players.",
    type=click.FloatRange(0),
)
@log_format_option
@_setting("log_requests", "Log a line for every HTTP request.", is_flag=True)
def serve(**options: Any) -> None:
    """Serve policies, and learn from the transitions that are sent back.

    PATHS are policy files, or folders of them. A policy is named after its file.
    """
    from ..service import supervisor
    from ..service.listeners import listening

    settings = _settings(options)
    with listening(settings.host, settings.port) as listeners:
        supervisor.serve(settings, listeners)


@click.command()
@store_option
@retention_options
@log_format_option
def learn(**options: Any) -> None:
    """Run the learner alone, for an app that another WSGI server is serving."""
    import signal

    from ..service.learner.file_watcher import Watcher
    from ..service.learner.process import run_learner

    signal.signal(signal.SIGINT, lambda *_: signal.raise_signal(signal.SIGTERM))
    run_learner(_settings(options), Watcher(()))


def serve_settings(*arguments: str) -> Settings:
    """What `qloop serve` would make of these arguments, and of the environment."""
    return _settings(serve.make_context("serve", list(arguments)).params)


def _settings(options: dict[str, Any]) -> Settings:
    known = [str(parameter.envvar) for parameter in serve.params] + _OTHER_VARIABLES
    for variable in os.environ:
        if variable.startswith("QLOOP_") and variable not in known:
            raise Invalid(unknown_name("setting", variable, known))
    # Only in the environment: other users can read a command line.
    settings = Settings(**options, admin_key=os.environ.get("QLOOP_ADMIN_KEY", "").strip())
    if 0 < len(settings.admin_key) < _SHORTEST_KEY:
        raise Invalid(f"a key needs {_SHORTEST_KEY} characters or more", "QLOOP_ADMIN_KEY")
    set_up_logging(settings)
    return settings


@click.command()
@click.option(
    "--port",
    default=8000,
    type=click.IntRange(1, 65535),
    envvar="QLOOP_PORT",
    show_default=True,
    help="The port to listen on; if it is taken, a free one is used.",
)
@click.option(
    "--folder",
    default="qloop-demo",
    type=click.Path(file_okay=False, path_type=Path),
    show_default=True,
    help="Where its policies and store go.",
)
@click.option("--once", is_flag=True, help="Stop after training and playing, and open no browser.")
def demo(port: int, folder: Path, once: bool) -> None:
    """Train a table and a network, serve them, play, learn, and open the dashboard."""
    import signal
    import sys
    import threading
    import webbrowser
    from contextlib import suppress

    from .. import demo

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    policies = folder / "policies"
    demo.write_blank_gridworld(policies)
    settings = serve_settings(f"--store={folder / 'store'}", f"--port={port}", "--", str(policies))
    with (
        suppress(KeyboardInterrupt),
        demo.serving(settings) as service,
        demo.wandering(url := service.url),
    ):
        if service.port != port:
            click.echo(f"Port {port} is taken, so this demo uses {service.port}.")
        click.secho(
            f"Play against a blank policy, and watch a gridworld fill in: {url}/#/play", bold=True
        )
        if not once and sys.stdout.isatty():
            threading.Thread(target=webbrowser.open, args=(f"{url}/#/play",), daemon=True).start()
        demo.train_and_play(policies, service, click.echo)
        if not once:
            click.secho(f"\nThe dashboard is at {url}/ (Ctrl-C stops).", bold=True)
            service.wait_until(lambda: False)
