"""The store's schema, and what it asks of each database."""

import sqlite3
import threading
from contextlib import closing
from random import Random
from urllib.parse import quote

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import BigInteger, Column, Integer, LargeBinary, MetaData, Table, event

from qloop.models.errors import Invalid
from qloop.service.api.admin_schemas import blank_policy
from qloop.service.store import catalogue, entries, log, schema
from qloop.service.store.database import Store
from qloop.service.store.log import Submission
from qloop.service.store.message_ids import KnownIds

BLANK = {"kind": "table", "actions": 2}
OLD_IDS = Table(
    "message_ids",
    MetaData(),
    Column("policy", Integer, primary_key=True),
    Column("id", LargeBinary, primary_key=True),
    Column("digest", BigInteger),
    Column("time", BigInteger),
)


def test_the_migrations_arrive_at_the_schema(location):
    with Store(location).reading() as connection:
        context = MigrationContext.configure(connection)
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == schema.SCHEMA_VERSION


def test_ids_from_schema_2_are_still_known_and_share_rows(location):
    store, step = Store(location), [entries.Transition("s", 0, 0.0)]
    names = ["7", "07", "a", "a1", "a10", "é99", *(f"a{n}" for n in range(100, 21_000))]
    sent = [entries.message("ann", name, step) for name in names]
    with store.writing() as connection:
        policy = catalogue.create(connection, "p", blank_policy(BLANK), "blank").id
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '2'")
        connection.exec_driver_sql("ALTER TABLE policies DROP COLUMN ids_filed")
        schema.id_blocks.drop(connection)
        OLD_IDS.create(connection)
        rows = [{"id": f"ann\0{one.id}".encode(), "digest": one.digest} for one in sent]
        connection.execute(OLD_IDS.insert().values(policy=policy, time=1), rows)
    other = entries.message("ann", "a100", [entries.Transition("t", 0, 0.0)])
    new = entries.message("ann", "a11", step)
    again, clash, later = Submission(sent), Submission([new, other]), Submission([new])
    with Store(location).writing() as connection:
        log.append(connection, policy, [again, clash, later], 10)
        assert len(connection.execute(schema.id_blocks.select()).all()) < 220
    assert (again.duplicates, clash.conflicts, later.accepted) == (len(names), [1], 1)


def test_an_id_counts_once_whoever_appends_and_whenever_ids_are_filed(location):
    store, random, sent = Store(location), Random(0), set()
    with store.writing() as connection:
        policy = catalogue.create(connection, "p", blank_policy(BLANK), "blank").id
    workers = [KnownIds(policy) for _ in range(3)]
    for turn in range(60):
        names = {f"{random.choice('ab')}{random.randrange(300)}" for _ in range(10)}
        batch = Submission([entries.message("", n, [entries.Transition(n, 0, 0.0)]) for n in names])
        with store.writing() as connection:
            log.append(connection, policy, [batch], 10**6, random.choice(workers))
            if turn % 17 == 16:
                log.file_ids(connection, policy)
                connection.execute(schema.log.delete())
        assert (batch.accepted, batch.duplicates) == (len(names - sent), len(names & sent))
        sent |= names


def test_a_store_from_a_newer_release_is_refused(location):
    with Store(location).writing() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '999'")
    with pytest.raises(Invalid, match="newer qloop"):
        Store(location)


def test_a_file_that_is_no_store_is_refused(tmp_path):
    (tmp_path / "qloop.sqlite").write_text("not a database" * 100)
    with pytest.raises(Invalid, match="cannot open the store"):
        Store(str(tmp_path))


def test_a_new_store_waits_for_another_process_that_is_making_it(tmp_path):
    with closing(sqlite3.connect(tmp_path / "qloop.sqlite", check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        threading.Timer(0.3, other.commit).start()
        with Store(str(tmp_path)).reading() as connection:
            assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"


def test_sqlite_checkpoints_only_under_the_write_lock_and_its_log_stays_short(tmp_path):
    store, could_write = Store(str(tmp_path)), []

    def try_to_write(_connection, _cursor, statement, *_):
        if "wal_checkpoint" in statement:
            with closing(sqlite3.connect(tmp_path / "qloop.sqlite", timeout=0)) as other:
                try:
                    could_write.append(other.execute("BEGIN IMMEDIATE"))
                except sqlite3.OperationalError:
                    could_write.append(False)

    with store.reading() as connection:
        assert connection.exec_driver_sql("PRAGMA wal_autocheckpoint").scalar() == 0
        event.listen(connection.engine, "before_cursor_execute", try_to_write)
    for number in range(40):
        with store.writing() as connection:
            connection.execute(
                schema.changes.insert().values(policy=1, sequence=number, data=bytes(2**20))
            )
    assert set(could_write) == {False}
    assert (tmp_path / "qloop.sqlite-wal").stat().st_size < 6 * 2**20


def test_writes_are_durable_whatever_postgresql_is_set_to(postgres):
    options = "-c synchronous_commit=off -c default_transaction_isolation=serializable"
    with Store(f"{postgres.new_store()}?options={quote(options)}").writing() as connection:
        names = ("synchronous_commit", "transaction_isolation", "lock_timeout")
        shown = [connection.exec_driver_sql(f"SHOW {name}").scalar() for name in names]
    assert shown == ["on", "read committed", "4s"]
