"""`qloop store`."""

import click


@click.group()
def store() -> None:
    """Look after a store."""


@store.command()
@click.argument("source")
@click.argument("target")
def copy(source: str, target: str) -> None:
    """Copy the store at SOURCE, which may be in use, to a new one at TARGET.

    Each is a folder, or postgresql://USER:PASSWORD@HOST/DATABASE.
    """
    from contextlib import closing

    from ..models.errors import Invalid
    from ..service.store.copying import copy_store
    from ..service.store.database import Store
    from ..service.store.errors import Unavailable

    with closing(Store(source, create=False)) as original, closing(Store(target)) as duplicate:
        try:
            policies, rows = copy_store(original, duplicate)
        except Unavailable as error:
            raise Invalid(f"nothing was copied: {error}") from None
    click.echo(f"Copied {policies:,} policies, with {rows:,} log rows.")
