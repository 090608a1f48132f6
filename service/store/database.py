"""Opening the store, and its transactions."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import sqlalchemy
from sqlalchemy import Connection, exc

from ...models.errors import Invalid
from .errors import Replaced, Unavailable
from .postgres import Postgres
from .schema import SCHEMA_VERSION
from .signals import Signals
from .sqlite import Sqlite

logger = logging.getLogger(__name__)

LOCK_SECONDS = 4


class Store:
    """A folder with an SQLite database, or a PostgreSQL database, made or migrated as needed."""

    def __init__(self, location: str, create: bool = True, scratch: Path | None = None) -> None:
        """`scratch` is the folder that a service's processes share.

        It holds those that start later to the store that the first one opened. A PostgreSQL store
        has no folder of its own, so they also signal through it.
        """
        pinned = scratch and scratch / "store"
        expected = pinned.read_text() if pinned and pinned.exists() else None
        create = create and expected is None
        database = self._database = (
            Postgres(location, LOCK_SECONDS)
            if "://" in location
            else Sqlite(Path(location), LOCK_SECONDS)
        )
        # How often to look for changes that no signal has told of.
        self.poll_seconds, name = database.poll_seconds, database.name
        self.now, self.resume_policy_ids = database.now, database.resume_policy_ids
        self.allow_pauses = database.allow_pauses
        try:
            folder = scratch
            if isinstance(database, Sqlite):
                if not (create or database.file.is_file()):
                    raise Invalid(f"there is no store at {database.file.parent}")
                folder = database.file.parent
                folder.mkdir(parents=True, exist_ok=True)
            self.signals = Signals(folder and folder / "signals")
            with self.reading() as connection:
                version = _schema_version(connection)
            if version is None and not create:
                raise Invalid(f"there is no store at {name}")
            if version != SCHEMA_VERSION:
                self._migrate()
            with self.reading() as connection:
                identity = database.watch(connection)
            if expected not in (None, identity):
                raise Replaced("it was replaced")
            if pinned and expected is None:
                pinned.write_text(identity)
        except (OSError, Unavailable, exc.ProgrammingError) as error:
            self.close()
            raise Invalid(
                f"cannot open the store at {name}: {getattr(error, 'orig', error)}"
            ) from None

    def reading(self) -> AbstractContextManager[Connection]:
        """A transaction that sees the store as it was at one moment."""
        return self._transaction(self._database.begin_read)

    def writing(self, alone: bool = False) -> AbstractContextManager[Connection]:
        """A transaction that is on disk once the block has ended.

        It must lock its policy's row first or, if it is about more than one policy, be `alone`.
        """
        database = self._database
        return self._transaction(database.begin_alone if alone else database.begin_write)

    def end_stalled_writes(self) -> None:
        """Frees the locks of a replica that froze or vanished in the middle of a write."""
        with suppress(Unavailable), self.reading() as connection:
            if ended := self._database.end_stalled_writes(connection):
                logger.warning("ended %d stalled sessions that held locks", ended)

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Connection]:
        database = self._database
        try:
            database.check_files()  # before a new connection makes empty ones
            if begin != database.begin_read:
                database.before_write()
            with database.engine.begin() as connection:
                connection.exec_driver_sql(begin)
                database.check_tables(connection)
                yield connection
            if begin != database.begin_read:
                database.check_files()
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


def _schema_version(connection: Connection) -> str | None:
    if not sqlalchemy.inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
