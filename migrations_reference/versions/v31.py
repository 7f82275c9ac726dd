"""Unique ids of messages and calls.

Approximate: read from snapshots of Hermes' source that no release confirms.
"""

import sqlalchemy as sa
from alembic import op

revision = "31"
down_revision = "30"


def upgrade() -> None:
    op.add_column("sessions", sa.Column("runtime_revision", sa.Integer, nullable=False, server_default=sa.text("0")))
    op.add_column("sessions", sa.Column("runtime_generation", sa.Integer, nullable=False, server_default=sa.text("0")))
    op.add_column("sessions", sa.Column("auto_archived", sa.Integer, nullable=False, server_default=sa.text("0")))
    op.add_column("messages", sa.Column("message_uid", sa.Text))
    op.add_column("messages", sa.Column("absorbed_message_uids", sa.Text))
    op.add_column("messages", sa.Column("tool_call_uids", sa.Text))
    op.add_column("messages", sa.Column("tool_call_uid", sa.Text))
    op.add_column("async_delegations", sa.Column("owner_execution_id", sa.Text))


def downgrade() -> None:
    op.drop_column("async_delegations", "owner_execution_id")
    op.drop_column("messages", "tool_call_uid")
    op.drop_column("messages", "tool_call_uids")
    op.drop_column("messages", "absorbed_message_uids")
    op.drop_column("messages", "message_uid")
    op.drop_column("sessions", "auto_archived")
    op.drop_column("sessions", "runtime_generation")
    op.drop_column("sessions", "runtime_revision")
