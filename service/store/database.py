"""Opening the store, and its transactions. All that differs between the two databases is here."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy
from sqlalchemy import Connection, Engine, event, exc

from ...models.errors import Invalid
from .schema import SCHEMA_VERSION
from .signals import Signals

LOCK_SECONDS = 4

# A replica that is frozen in the middle of a write must not keep its locks.
_POSTGRES_WRITE = "SET LOCAL idle_in_transaction_session_timeout = '3s'"
# How a read, a write, and a write that excludes others of its kind begin.
_BEGIN = {
    "sqlite": ("BEGIN", "BEGIN IMMEDIATE", "BEGIN IMMEDIATE"),
    "postgresql": (
        "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
        _POSTGRES_WRITE,
        f"{_POSTGRES_WRITE}; SELECT pg_advisory_xact_lock({int.from_bytes(b'qloop')})",
    ),
}


class Unavailable(Exception):
    """The store could not be reached or written."""


class Store:
    """A folder with an SQLite database, or a PostgreSQL database, made or migrated as needed."""

    def __init__(self, location: str, create: bool = True, scratch: Path | None = None) -> None:
        """A PostgreSQL store has no folder, so a service's processes signal through `scratch`."""
        remote = "://" in location
        self._engine = _postgres(location) if remote else _sqlite(Path(location).absolute())
        self._read, self._write, self._write_alone = _BEGIN[self._engine.name]
        # How often to look for what other hosts, which send no signals, have done.
        self.poll_seconds = 0.025 if remote else 0.25
        name = self._engine.url.set(query={}).render_as_string() if remote else location
        try:
            if not (create or remote or Path(location, "qloop.sqlite").is_file()):
                raise Invalid(f"there is no store at {name}")
            if not remote:
                Path(location).mkdir(parents=True, exist_ok=True)
            folder = scratch if remote else Path(location)
            self.signals = Signals(folder and folder / "signals")
            with self.reading() as connection:
                version = _schema_version(connection)
            if version is None and not create:
                raise Invalid(f"there is no store at {name}")
            if version != SCHEMA_VERSION:
                self._migrate()
        except (OSError, Unavailable, exc.ProgrammingError) as error:
            raise Invalid(
                f"cannot open the store at {name}: {getattr(error, 'orig', error)}"
            ) from None

    def reading(self) -> AbstractContextManager[Connection]:
        """A transaction that sees the store as it was at one moment."""
        return self._transaction(self._read)

    def writing(self, alone: bool = False) -> AbstractContextManager[Connection]:
        """A transaction that is on disk once the block has ended.

        It must lock its policy's row first or, if it is about more than one policy, be `alone`.
        """
        return self._transaction(self._write_alone if alone else self._write)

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
        except exc.DBAPIError as error:
            raise Unavailable(str(error.orig).partition("\n")[0]) from error

    def _migrate(self) -> None:
        from alembic import command, config, util

        alembic = config.Config()
        scripts = str(Path(__file__).with_name("migrations"))
        alembic.set_main_option("script_location", scripts.replace("%", "%%"))
        with self.writing(alone=True) as connection:
            alembic.attributes["connection"] = connection
            try:
                command.upgrade(alembic, "head")
            except util.CommandError:
                raise Invalid("the store was written by a newer qloop: upgrade this one") from None


def store_time(connection: Connection) -> float:
    """The one clock that all replicas agree on."""
    if connection.dialect.name == "sqlite":
        return time.time()
    return float(
        connection.exec_driver_sql("SELECT extract(epoch FROM clock_timestamp())").scalar_one()
    )


def resume_policy_ids(connection: Connection) -> None:
    """After policies were inserted with their own ids. SQLite notices that by itself."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(
            "SELECT setval(pg_get_serial_sequence('policies', 'id'), max(id)) FROM policies"
        )


def _schema_version(connection: Connection) -> str | None:
    if not sqlalchemy.inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def _postgres(location: str) -> Engine:
    scheme, _, rest = location.partition("://")
    try:
        if scheme not in ("postgresql", "postgres"):
            raise ValueError(scheme)
        url = sqlalchemy.make_url(f"postgresql+psycopg://{rest}")
    except (ValueError, exc.ArgumentError):
        raise Invalid(
            "expected a folder, or postgresql://USER:PASSWORD@HOST/DATABASE", "store"
        ) from None
    defaults = {
        "connect_timeout": "3",
        "keepalives_idle": "5",
        "tcp_user_timeout": "10000",
        "options": f"-c lock_timeout={LOCK_SECONDS}s -c synchronous_commit=on",
    }
    return sqlalchemy.create_engine(
        url.set(query={**defaults, **url.query}), pool_size=3, max_overflow=-1
    )


def _sqlite(folder: Path) -> Engine:
    url = sqlalchemy.URL.create("sqlite", database=str(folder / "qloop.sqlite"))
    engine = sqlalchemy.create_engine(url, connect_args={"timeout": LOCK_SECONDS}, max_overflow=-1)
    event.listen(engine, "connect", _configure_sqlite)
    return engine


def _configure_sqlite(connection: sqlite3.Connection, _record: Any) -> None:
    # The driver's own transactions would begin late, at the first write.
    connection.isolation_level = None
    connection.execute("PRAGMA journal_mode=WAL")
    connection.execute("PRAGMA synchronous=FULL")
    # A long reader, such as a backup, makes the write-ahead log grow; this lets it shrink again.
    connection.execute("PRAGMA journal_size_limit=67108864")
