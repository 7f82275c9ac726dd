"""Hidden sessions and marked summaries.

Approximate: read from snapshots of Hermes' source that no release confirms.
"""

import sqlalchemy as sa
from alembic import op

revision = "26"
down_revision = "25"


def upgrade() -> None:
    op.add_column(
        "sessions", sa.Column("git_metadata_generation", sa.Integer, nullable=False, server_default=sa.text("0"))
    )
    op.add_column("sessions", sa.Column("hidden", sa.Integer, nullable=False, server_default=sa.text("0")))
    op.add_column("messages", sa.Column("_compressed_summary", sa.Integer, nullable=False, server_default=sa.text("0")))


def downgrade() -> None:
    op.drop_column("messages", "_compressed_summary")
    op.drop_column("sessions", "hidden")
    op.drop_column("sessions", "git_metadata_generation")
