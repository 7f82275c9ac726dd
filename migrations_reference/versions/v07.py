"""Reasoning as the provider sent it."""

import sqlalchemy as sa
from alembic import op

revision = "7"
down_revision = "6"


def upgrade() -> None:
    op.add_column("messages", sa.Column("reasoning_content", sa.Text))


def downgrade() -> None:
    op.drop_column("messages", "reasoning_content")
