"""A replica that hangs in the middle of a write to PostgreSQL must not hold up the others."""

import math
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psycopg
import pytest

from qloop.service.store import log, schema
from qloop.service.store.database import Store, Unavailable

from .services import until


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
def location(postgres):
    return postgres.new_store()


@pytest.fixture
def policy(serve, location):
    return serve("--store", location, "--workers", 1).create()


@pytest.fixture
def stall(postgres, location, policy):
    """Another replica locks the policy, and its link stalls while it inserts the rows."""
    link = Link(postgres.port)
    store = Store(location.replace(f":{postgres.port}/", f":{link.port}/"))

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


@pytest.mark.parametrize("sizes", [[100_000], [10] * 2000], ids=["statement", "pipeline"])
def test_a_half_sent_write_loses_its_lock(policy, stall, sizes):
    writing, mend = stall(sizes)
    until(lambda: send(policy) == 200)
    mend()
    with pytest.raises(Unavailable):
        writing.result()
    until(lambda: "stalled sessions" in policy.client.log)


def test_a_large_write_is_given_longer(policy, stall):
    writing, mend = stall([100_000_000])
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


def test_a_session_of_another_program_is_left_alone(location, policy):
    with psycopg.connect(location) as other:
        other.execute("SELECT * FROM policies FOR UPDATE")
        assert send(policy) == 503
        assert other.execute("SELECT count(*) FROM policies").fetchone() == (1,)
