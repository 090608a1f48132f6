"""Ids that differ only in their last two digits share a row, and are filed after the log."""

import struct
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"

_OLD = "SELECT policy, id, digest, time FROM message_ids"
_NEXT = sa.text(f"{_OLD} WHERE (policy, id) > (:policy, :id) ORDER BY policy, id LIMIT 20000")


def upgrade() -> None:
    table = op.create_table(
        "id_blocks",
        sa.Column("policy", sa.Integer(), primary_key=True),
        sa.Column("stem", sa.LargeBinary(), primary_key=True),
        sa.Column("slots", sa.LargeBinary(), nullable=False),
        sa.Column("digests", sa.LargeBinary(), nullable=False),
        sa.Column("time", sa.BigInteger(), nullable=False),
        sqlite_with_rowid=False,
    )
    connection, after = op.get_bind(), {"policy": -1, "id": b""}
    blocks: dict[tuple[int, bytes], dict[str, Any]] = {}
    while rows := connection.execute(_NEXT, after).all():
        for policy, scoped, digest, time in rows:
            counted = scoped[-2:].isdigit()
            stem, slot = (scoped[:-2], int(scoped[-2:])) if counted else (scoped, 100)
            empty = {"policy": policy, "stem": stem, "slots": b"", "digests": b"", "time": 0}
            block = blocks.setdefault((policy, stem), empty)
            block["slots"] += bytes([slot])
            block["digests"] += struct.pack("<q", digest)
            block["time"] = max(block["time"], time)
        after = {"policy": policy, "id": scoped}
        # In this order, a block is complete once the ids no longer begin with its stem.
        done = [key for key in blocks if key[0] != policy or not scoped.startswith(key[1])]
        op.bulk_insert(table, [blocks.pop(key) for key in done])
    op.bulk_insert(table, list(blocks.values()))
    op.create_index("id_blocks_by_time", "id_blocks", ["time"])
    op.drop_table("message_ids")
    filed = sa.Column("ids_filed", sa.BigInteger(), nullable=False, server_default="0")
    op.add_column("policies", filed)
    op.execute("UPDATE policies SET ids_filed = head")
