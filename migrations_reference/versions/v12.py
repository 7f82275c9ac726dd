"""The platform's message id."""

import sqlalchemy as sa
from alembic import op

revision = "12"
down_revision = "11"


def upgrade() -> None:
    op.add_column("messages", sa.Column("platform_message_id", sa.Text))


def downgrade() -> None:
    op.drop_column("messages", "platform_message_id")
