"""Refuses a statement that uses a model without joining it.

For example, ``history().where(HermesSession.source == "cli")`` is a Cartesian product: it returns every message once
for each session from the CLI. SQLAlchemy would only warn.
"""

from __future__ import annotations

from typing import Any

from sqlalchemy import Alias, ColumnElement, FromClause, Join, Select

from ..errors import BadInput
from ..models import Base
from ..models.scope import is_allowed
from .statement_checks import StatementCheck, conjuncts, join_conditions, tables_in


class _JoinCheck(StatementCheck):
    """Wraps a column of the builder's main table, and checks that every model is connected to that table."""

    def check(self, statement: Select[*tuple[Any, ...]], froms: list[FromClause]) -> None:
        # A link is a set of tables that one condition, or one join, connects with each other.
        links = [
            set(tables_in(part))
            for condition in (statement.whereclause, *join_conditions(froms))
            for part in conjuncts(condition)
        ]
        links += [{join.left, join.right, join} for join in froms if isinstance(join, Join)]
        # Start at the main table, and follow links until they reach no further table.
        connected = set(tables_in(self.clauses))
        while new_links := [link for link in links if link & connected and not link <= connected]:
            connected = connected.union(*new_links)
        if unjoined := [name for table in froms if table not in connected and (name := _model_name(table))]:
            name = min(unjoined)
            raise BadInput(
                f"{name} is not joined to the rest of the statement, so each row would count once for every {name}. "
                "Add a join, as in history().join(Message.session), or use any(), as in "
                "conversations().where(Conversation.sessions.any(HermesSession.usage.any(Usage.model == 'x')))."
            )


def builder_condition(session_id: Any) -> ColumnElement[bool]:
    """Return the WHERE condition that applies a user's loader criteria on ``HermesSession``, and checks the joins.

    ``session_id`` is the column of the builder's main table that holds a session's id, such as ``Usage.session_id``.
    """
    return is_allowed(_JoinCheck(session_id))


def _model_name(table: FromClause) -> str | None:
    """Return the name of the model that maps a table or its alias. A user's own table gives None."""
    for mapper in Base.registry.mappers:
        if mapper.local_table == table and not mapper.inherits:
            return str(mapper.class_.__name__)
    return _model_name(table.element) if isinstance(table, Alias) else None
