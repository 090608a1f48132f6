"""The store as a PostgreSQL database."""

from typing import Any

import sqlalchemy
from sqlalchemy import Connection, event, exc

from ...models.errors import Invalid
from .errors import Replaced

_DEFAULTS = {
    "client_encoding": "utf8",
    "connect_timeout": "3",
    "keepalives_idle": "5",
    "tcp_user_timeout": "10000",
}
# How long a session that holds a lock may keep the server waiting.
_PATIENCE_SECONDS = 3
_SLOWEST_BYTES_PER_SECOND = 1_000_000
# The idle timeout is not enough. It does not run while a statement or a pipeline is half sent,
# and it starts anew for each session of a frozen replica that was queueing for the lock.
# Nobody need be seen waiting: behind a full pooler, this runs only once the waiters have left.
_END_STALLED = r"""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user
      AND wait_event_type = 'Client'
      AND now() - state_change > interval '1 second'
      AND now() - query_start > substring(query FROM '^/\* qloop (\d+s) ')::interval
      AND (
        backend_xid IS NOT NULL OR pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory')
      )
"""
# A restored dump has new tables. Reading one also keeps it from being dropped until the commit.
_IDENTITY = "SELECT (pg_control_system()).system_identifier || ' ' || tableoid FROM alembic_version"


class Postgres:
    begin_read = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
    # Other hosts send no signals.
    poll_seconds = 0.025

    def __init__(self, location: str, lock_seconds: float) -> None:
        scheme, _, rest = location.partition("://")
        try:
            if scheme not in ("postgresql", "postgres"):
                raise ValueError(scheme)
            url = sqlalchemy.make_url(f"postgresql+psycopg://{rest}")
        except (ValueError, exc.ArgumentError):
            raise Invalid(
                "expected a folder, or postgresql://USER:PASSWORD@HOST/DATABASE", "store"
            ) from None
        self.name = url.set(query={}).render_as_string()
        self.engine = sqlalchemy.create_engine(
            url.set(query={**_DEFAULTS, **url.query}),
            pool_size=3,
            max_overflow=-1,
            # Prepared statements fail behind a pooler, and their transfer counts as idle time.
            connect_args={"prepare_threshold": None},
        )
        event.listen(self.engine, "before_cursor_execute", _with_patience, retval=True)
        # For each transaction, so that neither the server's defaults nor a pooler can change them.
        self.begin_write = (
            "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = on; "
            f"SET LOCAL lock_timeout = '{lock_seconds}s'; "
            # A replica that is frozen in the middle of a write must not keep its locks.
            f"SET LOCAL idle_in_transaction_session_timeout = '{_PATIENCE_SECONDS}s'"
        )
        lock = int.from_bytes(b"qloop")
        self.begin_alone = f"{self.begin_write}; SELECT pg_advisory_xact_lock({lock})"
        self._identity: str | None = None

    def watch(self, connection: Connection) -> str:
        """Notes which database this is, for `check_tables`, and returns its identity."""
        self._identity = str(connection.exec_driver_sql(_IDENTITY).scalar())
        return self._identity

    def check_files(self) -> None:
        """The server looks after its own."""

    def check_tables(self, connection: Connection) -> None:
        try:
            if self._identity and connection.exec_driver_sql(_IDENTITY).scalar() != self._identity:
                raise Replaced("its tables were replaced")
        except exc.ProgrammingError:
            raise Replaced("its tables were dropped") from None

    def close(self) -> None:
        self.engine.dispose()

    def before_write(self) -> None:
        """The server does its own housekeeping."""

    def end_stalled_writes(self, connection: Connection) -> int:
        """Ends and counts the sessions in which a frozen or vanished replica holds a lock."""
        return len(connection.exec_driver_sql(_END_STALLED).all())

    def allow_pauses(self, connection: Connection) -> None:
        """This transaction is never taken for a stalled one."""
        connection.execution_options(may_pause=True)
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")

    def now(self, connection: Connection) -> float:
        """The one clock that all replicas agree on."""
        clock = connection.exec_driver_sql("SELECT extract(epoch FROM clock_timestamp())")
        return float(clock.scalar_one())

    def resume_policy_ids(self, connection: Connection) -> None:
        """After policies were inserted with their own ids."""
        connection.exec_driver_sql(
            "SELECT setval(pg_get_serial_sequence('policies', 'id'), max(id)) FROM policies"
        )


def _with_patience(
    connection: Connection, _cursor: Any, statement: str, parameters: Any, _context: Any, many: bool
) -> tuple[str, Any]:
    """Starts the statement with how long it may take to arrive, for other replicas to read."""
    if connection.get_execution_options().get("may_pause"):
        return statement, parameters
    rows = parameters if many else [parameters] if isinstance(parameters, dict) else []
    # The driver's wrapper has a value's bytes as `obj`.
    size = sum([len(getattr(value, "obj", b"")) for row in rows for value in row.values()])
    seconds = _PATIENCE_SECONDS + size // _SLOWEST_BYTES_PER_SECOND
    return f"/* qloop {seconds}s */ {statement}", parameters
