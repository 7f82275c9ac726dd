"""Observed group messages."""

import sqlalchemy as sa
from alembic import op

revision = "13"
down_revision = "12"


def upgrade() -> None:
    op.add_column("messages", sa.Column("observed", sa.Integer, server_default=sa.text("0")))


def downgrade() -> None:
    op.drop_column("messages", "observed")
