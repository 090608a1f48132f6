"""`qloop demo`."""

from pathlib import Path

import click

from .serve import serve_settings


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
