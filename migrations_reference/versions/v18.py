"""The chat's name and origin."""

import sqlalchemy as sa
from alembic import op

revision = "18"
down_revision = "17"


def upgrade() -> None:
    op.add_column("sessions", sa.Column("display_name", sa.Text))
    op.add_column("sessions", sa.Column("origin_json", sa.Text))
    op.add_column("sessions", sa.Column("expiry_finalized", sa.Integer, server_default=sa.text("0")))


def downgrade() -> None:
    op.drop_column("sessions", "expiry_finalized")
    op.drop_column("sessions", "origin_json")
    op.drop_column("sessions", "display_name")
