"""System prompts move to their own table."""

import sqlalchemy as sa
from alembic import op

revision = "25"
down_revision = "23"


def upgrade() -> None:
    op.create_table(
        "system_prompts",
        sa.Column("hash", sa.Text, primary_key=True, nullable=True),
        sa.Column("prompt", sa.Text, nullable=False),
    )
    op.execute("ALTER TABLE sessions ADD COLUMN system_prompt_hash TEXT REFERENCES system_prompts (hash)")
    op.add_column("sessions", sa.Column("title_source", sa.Text))
    op.add_column("sessions", sa.Column("last_read_at", sa.REAL))


def downgrade() -> None:
    op.drop_column("sessions", "last_read_at")
    op.drop_column("sessions", "title_source")
    op.drop_column("sessions", "system_prompt_hash")
    op.drop_table("system_prompts")
