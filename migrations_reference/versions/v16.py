"""In-place compaction and Git."""

import sqlalchemy as sa
from alembic import op

revision = "16"
down_revision = "14"


def upgrade() -> None:
    op.add_column("sessions", sa.Column("git_branch", sa.Text))
    op.add_column("sessions", sa.Column("git_repo_root", sa.Text))
    op.add_column("messages", sa.Column("compacted", sa.Integer, nullable=False, server_default=sa.text("0")))


def downgrade() -> None:
    op.drop_column("messages", "compacted")
    op.drop_column("sessions", "git_repo_root")
    op.drop_column("sessions", "git_branch")
