"""Each origin's price list, and a view that obeys row-level security."""

import sqlalchemy as sa
from alembic.operations import Operations

from ..views import create_view
from . import v3

# A sync with a price list left no stamp. The list itself was not stored, so the next sync must be told.
_MARK_LISTED_COSTS = """
    UPDATE hermes_origins SET price_list = 'not kept'
    WHERE stamp IS NULL AND origin IN (SELECT origin FROM hermes_usage WHERE cost_basis = 'listed')
"""
# An origin that sent no text never chose to send secrets, so on a server it starts as a new origin does.
_REDACT_BY_DEFAULT = "UPDATE hermes_origins SET redact = TRUE WHERE NOT content"


def upgrade(op: Operations) -> None:
    op.add_column("hermes_origins", sa.Column("price_list", sa.Text))
    op.add_column("hermes_origins", sa.Column("reprice", sa.Boolean))
    connection = op.get_bind()
    connection.exec_driver_sql(_MARK_LISTED_COSTS)
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(_REDACT_BY_DEFAULT)
    create_view(connection, "hermes_spend", v3.spend_query(connection.dialect.name))
