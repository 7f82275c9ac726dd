"""Effects of tool calls."""

import sqlalchemy as sa
from alembic import op

revision = "19"
down_revision = "18"


def upgrade() -> None:
    op.add_column("messages", sa.Column("effect_disposition", sa.Text))


def downgrade() -> None:
    op.drop_column("messages", "effect_disposition")
