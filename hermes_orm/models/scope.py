"""Lets ``with_loader_criteria(HermesSession, ...)`` narrow the builders and ``Conversation`` too."""

from __future__ import annotations

from typing import Any

from sqlalchemy import ColumnElement, select
from sqlalchemy.sql.compiler import SQLCompiler

from .session import HermesSession
from .sql import OwnSql


class _Allowed(OwnSql):
    def spell(self, compiler: SQLCompiler, **options: Any) -> str:
        # SQLAlchemy adds a statement's loader criteria to every subquery that selects the model. So the subquery below
        # gets a WHERE clause exactly when the statement has criteria for ``HermesSession``.
        subject = compiler.process(self.clauses, **options)
        allowed = compiler.process(select(HermesSession.id).correlate(None).scalar_subquery(), **options)
        if "WHERE" not in allowed:
            return "1 = 1"  # Without criteria, the rows whose session is gone count too.
        return f"{subject} IN {allowed}"


def is_allowed(session_id: Any) -> ColumnElement[bool]:
    """The condition that a row's session meets the loader criteria, if the statement has any when it is run."""
    return _Allowed(session_id)
