"""Cache tokens, billing routes and costs."""

import sqlalchemy as sa
from alembic import op

revision = "5"
down_revision = "4"


def upgrade() -> None:
    op.add_column("sessions", sa.Column("cache_read_tokens", sa.Integer, server_default=sa.text("0")))
    op.add_column("sessions", sa.Column("cache_write_tokens", sa.Integer, server_default=sa.text("0")))
    op.add_column("sessions", sa.Column("reasoning_tokens", sa.Integer, server_default=sa.text("0")))
    op.add_column("sessions", sa.Column("billing_provider", sa.Text))
    op.add_column("sessions", sa.Column("billing_base_url", sa.Text))
    op.add_column("sessions", sa.Column("billing_mode", sa.Text))
    op.add_column("sessions", sa.Column("estimated_cost_usd", sa.REAL))
    op.add_column("sessions", sa.Column("actual_cost_usd", sa.REAL))
    op.add_column("sessions", sa.Column("cost_status", sa.Text))
    op.add_column("sessions", sa.Column("cost_source", sa.Text))
    op.add_column("sessions", sa.Column("pricing_version", sa.Text))


def downgrade() -> None:
    op.drop_column("sessions", "pricing_version")
    op.drop_column("sessions", "cost_source")
    op.drop_column("sessions", "cost_status")
    op.drop_column("sessions", "actual_cost_usd")
    op.drop_column("sessions", "estimated_cost_usd")
    op.drop_column("sessions", "billing_mode")
    op.drop_column("sessions", "billing_base_url")
    op.drop_column("sessions", "billing_provider")
    op.drop_column("sessions", "reasoning_tokens")
    op.drop_column("sessions", "cache_write_tokens")
    op.drop_column("sessions", "cache_read_tokens")
