"""Reasoning."""

import sqlalchemy as sa
from alembic import op

revision = "6"
down_revision = "5"


def upgrade() -> None:
    op.add_column("messages", sa.Column("reasoning", sa.Text))
    op.add_column("messages", sa.Column("reasoning_details", sa.Text))
    op.add_column("messages", sa.Column("codex_reasoning_items", sa.Text))


def downgrade() -> None:
    op.drop_column("messages", "codex_reasoning_items")
    op.drop_column("messages", "reasoning_details")
    op.drop_column("messages", "reasoning")
