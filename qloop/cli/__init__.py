"""The `qloop` command. Each subcommand imports what it needs only when it runs."""

import io
import os
import sys
from typing import Any

import click

from ..models.errors import Invalid
from . import convert, evaluate, growth, serve, store, train, versions
from .options import expanded


class _Commands(click.Group):
    def main(self, *args: Any, **options: Any) -> Any:
        # click would expand every argument, be it an origin, a sender's name or a password.
        options["windows_expand_args"] = False
        return super().main(*args, **options)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, args = super().resolve_command(ctx, args)
        return name, command, expanded(command, args) if command and os.name == "nt" else args

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Invalid as error:
            raise click.ClickException(str(error)) from None
        except OSError as error:
            if error.filename is None:
                raise
            raise click.ClickException(f"{error.filename}: {error.strerror}") from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="qloop")
def main() -> None:
    """Train Q-learning policies, serve them over HTTP, and keep improving them live."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a pipe on Windows cannot take "γ"
    # Networks this small run fastest on one thread, and a thread pool does not survive a fork.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(variable, "1")


for command in (
    serve.demo,
    train.train,
    evaluate.evaluate,
    evaluate.plot,
    serve.serve,
    serve.learn,
    evaluate.play,
    convert.convert,
    growth.grow,
    versions.versions,
    versions.senders,
    versions.push,
    versions.export,
    versions.rollback,
    versions.rebuild,
    versions.trust,
    versions.accept_rewards,
    store.keys,
    store.store,
):
    main.add_command(command)
