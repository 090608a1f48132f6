"""How much a request may bring. docs/limits.md states these for users."""

BODY_BYTES = 32 * 2**20
BATCH = 100_000
ID_CHARACTERS = 200
POLICIES = 1_000
