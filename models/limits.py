"""How large a policy and its parts may be. docs/guarantees.md states them for users."""

ACTIONS = 10_000
STATE_DEPTH = 16
STATE_TEXT = 16_384  # characters of a table's state, written out
STATE_NUMBERS = 1_000_000
TABLE_VALUES = 50_000_000
NETWORK_WEIGHTS = 25_000_000
FLOAT32_MAX = 3.4028234663852886e38
