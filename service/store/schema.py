"""The store's tables. A change here needs a migration in `migrations/versions/`."""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

# The newest migration.
SCHEMA_VERSION = "3"

metadata = MetaData()

policies = Table(
    "policies",
    metadata,
    # Never reused, so that nothing meant for a deleted policy reaches its namesake.
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    # The log's last position, and how many transitions it has been given.
    Column("head", BigInteger, nullable=False),
    Column("stored", BigInteger, nullable=False),
    # The position up to which the log has been pruned, and the size of the rest.
    Column("pruned", BigInteger, nullable=False),
    Column("log_bytes", BigInteger, nullable=False),
    # What the learner last published. `sequence` counts publications.
    Column("sequence", BigInteger, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Column("version", Integer, nullable=False),
    Column("description", LargeBinary, nullable=False),
    Column("progress", LargeBinary, nullable=False),
    Column("learner", Text),
    # The position up to which the log's ids are in `id_blocks`.
    Column("ids_filed", BigInteger, nullable=False, server_default="0"),
    sqlite_autoincrement=True,
)

# Where a deleted policy's log ended: a revision never repeats for a name.
retired = Table(
    "retired",
    metadata,
    Column("name", Text, primary_key=True),
    Column("head", BigInteger, nullable=False),
)

# A row is a batch of transitions, which take one position each, or one command.
log = Table(
    "log",
    metadata,
    Column("policy", Integer, primary_key=True),
    Column("position", BigInteger, primary_key=True),  # the row's last
    Column("transitions", Integer, nullable=False),  # 0 for a command
    Column("time", Double, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

# The ids of messages. See message_ids.py.
id_blocks = Table(
    "id_blocks",
    metadata,
    Column("policy", Integer, primary_key=True),
    Column("stem", LargeBinary, primary_key=True),  # the sender, a zero byte, and an id's start
    # For each id: a byte for its ending, and a digest in eight, little-endian.
    Column("slots", LargeBinary, nullable=False),
    Column("digests", LargeBinary, nullable=False),
    Column("time", BigInteger, nullable=False),  # of the latest
    Index("id_blocks_by_time", "time"),
    sqlite_with_rowid=False,
)

versions = Table(
    "versions",
    metadata,
    Column("policy", Integer, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("origin", Text, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Column("time", Double, nullable=False),
    Column("digest", Text),  # of the file that it was loaded from
    Column("data", LargeBinary, nullable=False),
)

# The served values are the snapshot plus, for a table, the changes published after it.
snapshots = Table(
    "snapshots",
    metadata,
    Column("policy", Integer, primary_key=True, autoincrement=False),
    Column("sequence", BigInteger, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

changes = Table(
    "changes",
    metadata,
    Column("policy", Integer, primary_key=True),
    Column("sequence", BigInteger, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

# What a network's learner needs to go on: its weights, target network and optimiser.
learner_states = Table(
    "learner_states",
    metadata,
    Column("policy", Integer, primary_key=True, autoincrement=False),
    Column("data", LargeBinary, nullable=False),
)

# A learner's leases on its policies last until this time.
learners = Table(
    "learners",
    metadata,
    Column("name", Text, primary_key=True),
    Column("until", Double, nullable=False),
)

keys = Table(
    "keys",
    metadata,
    Column("name", Text, primary_key=True),
    Column("about", LargeBinary, nullable=False),
)

# Players whose tokens are refused.
blocked = Table("blocked", metadata, Column("sender", Text, primary_key=True))
