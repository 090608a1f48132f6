"""Opening the store, and its transactions."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy
from sqlalchemy import Connection, event, exc

from ...models.errors import Invalid
from .schema import SCHEMA_VERSION
from .signals import Signals

LOCK_SECONDS = 4


class Unavailable(Exception):
    """The store could not be reached or written. Nothing of the transaction was kept."""


class Store:
    """A folder with an SQLite database, made or migrated as needed."""

    def __init__(self, location: str, create: bool = True) -> None:
        if "://" in location:
            raise Invalid("expected a folder", "store")
        folder = Path(location).absolute()
        if not create and not (folder / "qloop.sqlite").is_file():
            raise Invalid(f"there is no store at {location}")
        self._engine = sqlalchemy.create_engine(
            sqlalchemy.URL.create("sqlite", database=str(folder / "qloop.sqlite")),
            connect_args={"timeout": LOCK_SECONDS},
            max_overflow=-1,
        )
        event.listen(self._engine, "connect", _configure_sqlite)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self.signals = Signals(folder / "signals")
            self._migrate()
        except (OSError, Unavailable) as error:
            raise Invalid(f"cannot open the store at {location}: {error}") from None

    def reading(self) -> AbstractContextManager[Connection]:
        """A transaction that sees the store as it was at one moment."""
        return self._transaction("BEGIN")

    def writing(self) -> AbstractContextManager[Connection]:
        """A transaction that is on disk once the block has ended."""
        return self._transaction("BEGIN IMMEDIATE")

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                connection.exec_driver_sql(begin)
                yield connection
        except (exc.IntegrityError, exc.ProgrammingError):
            raise
        except exc.DatabaseError as error:
            raise Unavailable(str(error.orig)) from error

    def _migrate(self) -> None:
        with self.reading() as connection:
            if _schema_version(connection) == SCHEMA_VERSION:
                return
        from alembic import command, config, util

        alembic = config.Config()
        scripts = str(Path(__file__).with_name("migrations"))
        alembic.set_main_option("script_location", scripts.replace("%", "%%"))
        with self.writing() as connection:
            alembic.attributes["connection"] = connection
            try:
                command.upgrade(alembic, "head")
            except util.CommandError:
                raise Invalid("the store was written by a newer qloop: upgrade this one") from None


def _schema_version(connection: Connection) -> str | None:
    if not sqlalchemy.inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def _configure_sqlite(connection: sqlite3.Connection, _record: Any) -> None:
    # The driver's own transactions would begin late, at the first write.
    connection.isolation_level = None
    connection.execute("PRAGMA journal_mode=WAL")
    connection.execute("PRAGMA synchronous=FULL")
    # A long reader, such as a backup, makes the write-ahead log grow; this lets it shrink again.
    connection.execute("PRAGMA journal_size_limit=67108864")
