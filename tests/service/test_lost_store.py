"""A store that vanishes, or is swapped for another, while it is served."""

import shutil

import psycopg
import pytest

from qloop.service.store.database import Store

from ..services import is_running, qloop, until

STEP = [0, 0, 1, None, True]


def assert_it_is_noticed(service, policy):
    refused, step = policy.post("/transitions", STEP), policy.post("/step", [0, 0, 1, 0])
    assert (refused.status, "while it was open" in refused.json()["detail"]) == (503, True)
    assert (step.status, step.json()["stored"], "action" in step.json()) == (503, False, True)
    assert policy.ok("/act", {"state": 0})["known"]
    assert b"qloop_store_up 0" in service.request("GET", "/metrics").data
    service.await_log("cannot read the store")
    assert "Traceback" not in service.log


def swap(store, backup):
    store.rename(store.with_name("aside"))
    backup.rename(store)


HARM = {
    "folder deleted": lambda store, _: shutil.rmtree(store),
    "log deleted": lambda store, _: (store / "qloop.sqlite-wal").unlink(),
    "folder swapped": swap,
    "written over": lambda store, backup: shutil.copy(backup / "qloop.sqlite", store),
}


@pytest.mark.parametrize("harm", HARM)
def test_nothing_is_acknowledged_into_files_that_are_gone(serve, tmp_path, harm):
    service = serve()
    policy = service.create()
    qloop("store", "copy", "qloop-data", "backup", cwd=tmp_path)
    policy.ok("/transitions", STEP)
    HARM[harm](tmp_path / "qloop-data", tmp_path / "backup")
    assert_it_is_noticed(service, policy)


def test_an_earlier_copy_of_the_same_file_is_noticed_too(serve, tmp_path):
    service, file = serve(), tmp_path / "qloop-data" / "qloop.sqlite"
    name = service.create().name
    service.stop()
    earlier, service = file.read_bytes(), serve()
    service.policy(name).ok("/transitions", STEP)
    file.write_bytes(earlier)
    assert_it_is_noticed(service, service.policy(name))


def test_a_store_that_is_moved_back_is_used_again_and_none_is_made_meanwhile(serve, tmp_path):
    service, store = serve(), tmp_path / "qloop-data"
    policy = service.create(learning={"alpha": 0.5})
    policy.ok("/transitions", STEP)
    learner = service.learner()
    store.rename(tmp_path / "aside")
    assert_it_is_noticed(service, policy)
    learner.kill()
    until(lambda: not is_running(learner))
    service.await_log("the learner is waiting for the store")
    assert not store.exists()
    (tmp_path / "aside").rename(store)
    policy.ok("/transitions?wait=stored", STEP)
    assert until(lambda: policy.q(0) == [0.75, 0])


def test_postgresql_tables_that_are_dropped_or_restored_are_noticed(serve, postgres):
    service = serve("--store", location := postgres.new_store())
    policy = service.create()
    policy.ok("/transitions", STEP)
    with psycopg.connect(location, autocommit=True) as connection:
        connection.execute("ALTER SCHEMA public RENAME TO aside; CREATE SCHEMA public")
    assert_it_is_noticed(service, policy)
    Store(location).close()
    assert_it_is_noticed(service, policy)


def test_sqlite_asks_a_macs_drive_to_empty_its_cache(tmp_path):
    with Store(str(tmp_path)).writing() as connection:
        names = ("fullfsync", "checkpoint_fullfsync", "synchronous")
        assert [connection.exec_driver_sql(f"PRAGMA {one}").scalar() for one in names] == [1, 1, 2]
