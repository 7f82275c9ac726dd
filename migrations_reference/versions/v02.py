"""Finish reasons."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.add_column("messages", sa.Column("finish_reason", sa.Text))


def downgrade() -> None:
    op.drop_column("messages", "finish_reason")
