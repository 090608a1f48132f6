"""How much a request may bring. docs/guarantees.md states these for users."""

BODY_BYTES = 32 * 2**20
UPLOAD_BYTES = 2**28
# A line of a stream, or a message on a WebSocket.
LINE_BYTES = 4 * 2**20
# What a worker holds of bodies that are still arriving, beyond the first 256 kB of each.
BUFFERED_BYTES = 2**29
# States times actions, in one query.
QUERY_VALUES = 2_000_000
# Transitions that a worker has queued for the store.
QUEUED = 200_000
BATCH = 100_000
# What one message's states may take once they are a network's inputs, which are often one-hot.
INPUT_BYTES = 2**28
# A query counts as one more request, against a rate limit, for each so many states.
STATES_PER_REQUEST = 64
ID_CHARACTERS = 200
NAME_LENGTH = 128
POLICIES = 1_000
# In one call of `/play`.
QUERIES = 1000
