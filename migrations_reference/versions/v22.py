"""Side tasks join the usage key."""

import sqlalchemy as sa
from alembic import op

revision = "22"
down_revision = "21"

KEY = ["session_id", "model", "billing_provider", "billing_base_url", "billing_mode"]
NAMES = {"pk": "key"}  # SQLite leaves the key unnamed, and Alembic drops only what has a name.


def upgrade() -> None:
    op.add_column("messages", sa.Column("api_content", sa.Text))
    with op.batch_alter_table("session_model_usage", naming_convention=NAMES) as table:
        table.add_column(sa.Column("task", sa.Text, nullable=False, server_default=sa.text("''")))
        table.drop_constraint("key", type_="primary")
        table.create_primary_key("key", [*KEY, "task"])


def downgrade() -> None:
    with op.batch_alter_table("session_model_usage", naming_convention=NAMES) as table:
        table.drop_constraint("key", type_="primary")
        table.drop_column("task")
        table.create_primary_key("key", KEY)
    op.drop_column("messages", "api_content")
