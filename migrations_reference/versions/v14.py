"""Undo, archiving and the working directory."""

import sqlalchemy as sa
from alembic import op

revision = "14"
down_revision = "13"


def upgrade() -> None:
    op.add_column("sessions", sa.Column("cwd", sa.Text))
    op.add_column("sessions", sa.Column("rewind_count", sa.Integer, nullable=False, server_default=sa.text("0")))
    op.add_column("sessions", sa.Column("archived", sa.Integer, nullable=False, server_default=sa.text("0")))
    op.add_column("messages", sa.Column("active", sa.Integer, nullable=False, server_default=sa.text("1")))


def downgrade() -> None:
    op.drop_column("messages", "active")
    op.drop_column("sessions", "archived")
    op.drop_column("sessions", "rewind_count")
    op.drop_column("sessions", "cwd")
