"""A replica that hangs in the middle of a write to PostgreSQL must not hold up the others."""

import math
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from urllib.parse import urlsplit

import psycopg
import pytest
from sqlalchemy import event

from qloop.service.store import log, schema
from qloop.service.store.copying import copy_store
from qloop.service.store.database import Store
from qloop.service.store.errors import Unavailable

from ..conftest import needs
from ..services import until


class Link:
    """A way to the database that stalls once it has carried `allowance` bytes."""

    def __init__(self, port):
        self.listener, self.target = socket.create_server(("127.0.0.1", 0)), ("127.0.0.1", port)
        self.port = self.listener.getsockname()[1]
        self.allowance, self.stalled, self.mended = math.inf, threading.Event(), threading.Event()
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while True:
                client, server = self.listener.accept()[0], socket.create_connection(self.target)
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=self.carry, args=ends, daemon=True).start()

    def carry(self, source, sink):
        with suppress(OSError), closing(source):
            while data := source.recv(4096):
                self.allowance -= len(data)
                if self.allowance < 0:
                    self.stalled.set()
                    self.mended.wait()
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


@pytest.fixture
def location(request, postgres):
    if getattr(request, "param", None) == "pooled":
        with postgres.pooled(needs("pgbouncer")) as pooled:
            yield pooled
    else:
        yield postgres.new_store()


@pytest.fixture
def policy(serve, location):
    return serve("--store", location, "--workers", 1).create()


@pytest.fixture
def stall(location, policy):
    """Another replica locks the policy, and its link stalls while it inserts the rows."""
    port = urlsplit(location).port
    link = Link(port)
    store = Store(location.replace(f":{port}/", f":{link.port}/"))

    def write(rows):
        with store.writing() as connection:
            log.lock(connection, 1)
            link.allowance = 30_000
            connection.execute(schema.changes.insert(), rows)

    def start(sizes):
        rows = [{"policy": 2, "sequence": n, "data": bytes(size)} for n, size in enumerate(sizes)]
        writing = pool.submit(write, rows)
        assert link.stalled.wait(30)
        return writing, link.mended.set

    with ThreadPoolExecutor(1) as pool, closing(link.listener):
        yield start
        link.mended.set()
    store.close()


def send(policy):
    return policy.post("/transitions", {"transitions": [[0, 0, 1, 1]], "id": "a"}).status


@pytest.mark.parametrize(
    ("location", "sizes"),
    [("direct", [100_000]), ("direct", [10] * 2000), ("pooled", [100_000])],
    ids=["statement", "pipeline", "behind a full pooler"],
    indirect=["location"],
)
def test_a_half_sent_write_loses_its_lock(policy, stall, sizes):
    writing, mend = stall(sizes)
    until(lambda: send(policy) == 200)
    mend()
    with pytest.raises(Unavailable):
        writing.result()
    until(lambda: "stalled sessions" in policy.client.log)


def test_a_large_write_is_given_longer(policy, stall):
    writing, mend = stall([30_000_000])
    assert send(policy) == 503
    mend()
    writing.result()
    until(lambda: send(policy) == 200)


def test_a_silent_session_is_ended_without_waiting_for_its_idle_timeout(location, policy):
    with pytest.raises(Unavailable), Store(location).writing() as connection:
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        log.lock(connection, 1)
        until(lambda: send(policy) == 200)
        connection.exec_driver_sql("SELECT 1")


def test_readers_and_other_programs_are_left_alone(location, policy):
    with psycopg.connect(location) as other, Store(location).reading() as reader:
        other.execute("SELECT * FROM policies FOR UPDATE")
        assert reader.exec_driver_sql("SELECT count(*) FROM policies").scalar() == 1
        assert send(policy) == 503
        assert other.execute("SELECT count(*) FROM policies").fetchone() == (1,)
        assert reader.exec_driver_sql("SELECT count(*) FROM policies").scalar() == 1


def test_a_copy_may_wait_for_its_source(postgres, location, policy):
    source, target = Store(location), Store(postgres.new_store())

    def read_slowly(connection, _cursor, statement, *_):
        if "FROM snapshots" in statement:
            connection.exec_driver_sql("SELECT pg_sleep(3.5)")
            target.end_stalled_writes()

    with source.reading() as connection:
        event.listen(connection.engine, "before_cursor_execute", read_slowly)
    assert copy_store(source, target) == (1, 1)
