"""Gateway routing and compression failures."""

import sqlalchemy as sa
from alembic import op

revision = "17"
down_revision = "16"


def upgrade() -> None:
    op.add_column("sessions", sa.Column("session_key", sa.Text))
    op.add_column("sessions", sa.Column("chat_id", sa.Text))
    op.add_column("sessions", sa.Column("chat_type", sa.Text))
    op.add_column("sessions", sa.Column("thread_id", sa.Text))
    op.add_column("sessions", sa.Column("compression_failure_cooldown_until", sa.REAL))
    op.add_column("sessions", sa.Column("compression_failure_error", sa.Text))


def downgrade() -> None:
    op.drop_column("sessions", "compression_failure_error")
    op.drop_column("sessions", "compression_failure_cooldown_until")
    op.drop_column("sessions", "thread_id")
    op.drop_column("sessions", "chat_type")
    op.drop_column("sessions", "chat_id")
    op.drop_column("sessions", "session_key")
