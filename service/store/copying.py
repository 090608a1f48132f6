"""Copying a whole store, as it is at one moment, while it is in use."""

from sqlalchemy import func, insert, select

from ...models.errors import Invalid
from . import schema
from .database import Store

_BATCH_BYTES = 2**23


def copy_store(source: Store, target: Store) -> tuple[int, int]:
    """All or nothing. Returns how many policies and log rows there were."""
    with source.reading() as reading, target.writing(alone=True) as writing:
        target.allow_pauses(writing)  # while a large row is read
        tables = [table for table in schema.metadata.sorted_tables if table is not schema.learners]
        if any(writing.execute(select(table).limit(1)).first() for table in tables):
            raise Invalid("the target is a store that is already in use: name a new one")
        for table in tables:
            batch, size = [], 0
            for row in reading.execute(select(table).execution_options(yield_per=20)).mappings():
                batch.append(dict(row))
                size += 500 + len(row.get("data", b""))
                if size > _BATCH_BYTES:
                    writing.execute(insert(table), batch)
                    batch, size = [], 0
            if batch:
                writing.execute(insert(table), batch)
        target.resume_policy_ids(writing)
        policies, rows = (
            writing.execute(select(func.count()).select_from(table)).scalar_one()
            for table in (schema.policies, schema.log)
        )
    return policies, rows
