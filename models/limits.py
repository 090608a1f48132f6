"""How large a policy and its parts may be. docs/guarantees.md states them for users."""

ACTIONS = 10_000
FIELDS = 1_000
FIELD_DEPTH = 4
FIELD_NAME = 200
CHOICES = 1_000  # of one field, or its bins
STATE_DEPTH = 16
STATE_TEXT = 16_384  # characters of a table's state, written out
STATE_NUMBERS = 1_000_000
TABLE_VALUES = 50_000_000
PACKED_BYTES = 500_000_000  # PostgreSQL cannot send back a value of more than 536 MB
NETWORK_WEIGHTS = 25_000_000
FLOAT32_MAX = 3.4028234663852886e38
