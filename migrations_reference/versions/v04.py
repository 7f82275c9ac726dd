"""Titles."""

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "2"


def upgrade() -> None:
    op.add_column("sessions", sa.Column("title", sa.Text))


def downgrade() -> None:
    op.drop_column("sessions", "title")
