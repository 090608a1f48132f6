"""The store's schema."""

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from qloop.models.errors import Invalid
from qloop.service.store import schema
from qloop.service.store.database import Store


def test_the_migrations_arrive_at_the_schema(location):
    with Store(location).reading() as connection:
        context = MigrationContext.configure(connection)
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == schema.SCHEMA_VERSION


def test_a_store_from_a_newer_release_is_refused(location):
    with Store(location).writing() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '999'")
    with pytest.raises(Invalid, match="newer qloop"):
        Store(location)


def test_a_file_that_is_no_store_is_refused(tmp_path):
    (tmp_path / "qloop.sqlite").write_text("not a database" * 100)
    with pytest.raises(Invalid, match="cannot open the store"):
        Store(str(tmp_path))
