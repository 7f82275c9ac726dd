"""Handoffs."""

import sqlalchemy as sa
from alembic import op

revision = "11"
down_revision = "9"


def upgrade() -> None:
    op.add_column("sessions", sa.Column("handoff_state", sa.Text))
    op.add_column("sessions", sa.Column("handoff_platform", sa.Text))
    op.add_column("sessions", sa.Column("handoff_error", sa.Text))


def downgrade() -> None:
    op.drop_column("sessions", "handoff_error")
    op.drop_column("sessions", "handoff_platform")
    op.drop_column("sessions", "handoff_state")
