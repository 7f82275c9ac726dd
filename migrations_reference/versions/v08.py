"""The count of model calls."""

import sqlalchemy as sa
from alembic import op

revision = "8"
down_revision = "7"


def upgrade() -> None:
    op.add_column("sessions", sa.Column("api_call_count", sa.Integer, server_default=sa.text("0")))


def downgrade() -> None:
    op.drop_column("sessions", "api_call_count")
