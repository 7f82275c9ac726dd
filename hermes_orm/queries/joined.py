"""The condition that every builder has: it applies loader criteria, and refuses a model that is not joined."""

from __future__ import annotations

from typing import Any

from sqlalchemy import Alias, ColumnElement, FromClause, Join, Select

from ..errors import BadInput
from ..models import Base
from ..models.scope import is_allowed
from .checked import Checked, conjuncts, join_conditions, tables_in


class _Joined(Checked):
    """A column of the builder's own table."""

    def check(self, statement: Select[*tuple[Any, ...]], froms: list[FromClause]) -> None:
        links = [
            set(tables_in(part))
            for condition in (statement.whereclause, *join_conditions(froms))
            for part in conjuncts(condition)
        ]
        links += [{join.left, join.right, join} for join in froms if isinstance(join, Join)]
        joined = set(tables_in(self.clauses))
        while more := [link for link in links if link & joined and not link <= joined]:
            joined = joined.union(*more)
        for name in sorted(filter(None, (_model_name(table) for table in froms if table not in joined))):
            raise BadInput(
                f"{name} is not joined to the builder's own rows, so each of those would count once for every {name}. "
                "Add a join, as in history().join(Message.session), or use any(), as in "
                "conversations().where(Conversation.sessions.any(HermesSession.usage.any(Usage.model == 'x')))."
            )


def in_scope(session_id: Any) -> ColumnElement[bool]:
    """Give it the column that names the session of the builder's own rows."""
    return is_allowed(_Joined(session_id))


def _model_name(table: FromClause) -> str | None:
    own = (
        mapper.class_.__name__
        for mapper in Base.registry.mappers
        if mapper.local_table == table and not mapper.inherits
    )
    return next(own, None) or (_model_name(table.element) if isinstance(table, Alias) else None)
