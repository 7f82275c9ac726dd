"""Display identities and tool lists.

Approximate: read from snapshots of Hermes' source that no release confirms.
"""

import sqlalchemy as sa
from alembic import op

revision = "30"
down_revision = "26"


def upgrade() -> None:
    op.add_column("sessions", sa.Column("created_source", sa.Text))
    op.add_column("sessions", sa.Column("compression_recovery_deadline", sa.REAL))
    op.add_column(
        "sessions", sa.Column("compression_overload_streak", sa.Integer, nullable=False, server_default=sa.text("0"))
    )
    op.add_column("sessions", sa.Column("transport_profile", sa.Text))
    op.add_column("sessions", sa.Column("tool_names", sa.Text))
    op.add_column("messages", sa.Column("display_identity", sa.BLOB))
    op.add_column("messages", sa.Column("display_order", sa.Integer))


def downgrade() -> None:
    op.drop_column("messages", "display_order")
    op.drop_column("messages", "display_identity")
    op.drop_column("sessions", "tool_names")
    op.drop_column("sessions", "transport_profile")
    op.drop_column("sessions", "compression_overload_streak")
    op.drop_column("sessions", "compression_recovery_deadline")
    op.drop_column("sessions", "created_source")
