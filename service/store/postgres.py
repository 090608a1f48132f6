"""The store as a PostgreSQL database."""

import sqlalchemy
from sqlalchemy import Connection, exc

from ...models.errors import Invalid

_DEFAULTS = {
    "client_encoding": "utf8",
    "connect_timeout": "3",
    "keepalives_idle": "5",
    "tcp_user_timeout": "10000",
}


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
        # Many rows as one statement. The driver's pipeline escapes the idle timeout below.
        self.engine.dialect.use_insertmanyvalues_wo_returning = True
        # For each transaction, so that neither the server's defaults nor a pooler can change them.
        self.begin_write = (
            "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = on; "
            f"SET LOCAL lock_timeout = '{lock_seconds}s'; "
            # A replica that is frozen in the middle of a write must not keep its locks.
            "SET LOCAL idle_in_transaction_session_timeout = '3s'"
        )
        lock = int.from_bytes(b"qloop")
        self.begin_alone = f"{self.begin_write}; SELECT pg_advisory_xact_lock({lock})"

    def before_write(self) -> None:
        """The server does its own housekeeping."""

    def now(self, connection: Connection) -> float:
        """The one clock that all replicas agree on."""
        clock = connection.exec_driver_sql("SELECT extract(epoch FROM clock_timestamp())")
        return float(clock.scalar_one())

    def resume_policy_ids(self, connection: Connection) -> None:
        """After policies were inserted with their own ids."""
        connection.exec_driver_sql(
            "SELECT setval(pg_get_serial_sequence('policies', 'id'), max(id)) FROM policies"
        )
