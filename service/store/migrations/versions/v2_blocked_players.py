"""Players can be blocked."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.create_table("blocked", sa.Column("sender", sa.Text(), primary_key=True))
