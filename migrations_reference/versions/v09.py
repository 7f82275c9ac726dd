"""Responses API messages."""

import sqlalchemy as sa
from alembic import op

revision = "9"
down_revision = "8"


def upgrade() -> None:
    op.add_column("messages", sa.Column("codex_message_items", sa.Text))


def downgrade() -> None:
    op.drop_column("messages", "codex_message_items")
