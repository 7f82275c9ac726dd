"""Refuses a condition on ``conversations()`` that would see only the first segment of each conversation.

That builder joins each conversation to its first segment, as ``HermesSession``. So ``HermesSession.source == "cli"``
works, but ``HermesSession.cost_usd > 2`` would ignore what the later segments cost.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sqlalchemy import BinaryExpression, ColumnClause, FromClause, Join, ScalarSelect, Select, null

from ..errors import BadInput
from ..models import Conversation, HermesSession
from ..models.sql import Fact, OneFileOrEveryProfile
from .statement_checks import StatementCheck, is_table, join_conditions

_SESSIONS = HermesSession.__table__
# Conditions may use these columns and facts, because the first segment's value holds for the whole conversation.
_CONVERSATION_WIDE = {
    *("id", "source", "created_source", "user_id", "session_key", "chat_id", "chat_type", "thread_id", "display_name"),
    *("origin_json", "parent_session_id", "started_at", "cwd", "git_repo_root", "profile_name", "transport_profile"),
    *("lineage_kind", "conversation_id", "task_root_id", "owner_id", "cron_job", "project", "chat", "kanban_task"),
    *("origin", "is_shared", "profile"),
    "archived",  # Hermes archives all segments together.
}


class FirstSegmentCheck(StatementCheck):
    """Wraps the first segment's id in the join of ``conversations()``."""

    def check(self, statement: Select[*tuple[Any, ...]], froms: list[FromClause]) -> None:
        if sum(isinstance(join, Join) and join.right == _SESSIONS for join in froms) > 1:
            raise BadInput(
                "On conversations(), HermesSession is already the first segment. To join all segments, use "
                ".join(Conversation.sessions.of_type(aliased(HermesSession))), or begin with select(Conversation)."
            )
        # A user may select any column. So we drop the columns, and check the rest, such as WHERE and ORDER BY.
        conditions = [*statement.with_only_columns(null()).get_children(), *join_conditions(froms)]
        if names := [name for condition in conditions for name in _per_segment_values(condition)]:
            raise BadInput(
                "On conversations(), HermesSession is only the first session of each conversation, and the later "
                f"sessions can differ in their {names[0]}. To test the whole conversation, use Conversation, as in "
                ".where(Conversation.cost_usd > 2). To test whether any of its sessions matches, use "
                ".where(Conversation.sessions.any(HermesSession.model == 'x'))."
            )


def _per_segment_values(element: Any) -> Iterator[str]:
    """Yield the name of each value that an expression reads from the first segment, and that can differ in others."""
    if isinstance(element, Fact) and _is_session_column(element.key_column):
        if element.fact_name not in _CONVERSATION_WIDE:
            yield element.fact_name.removesuffix("_at")
    elif _is_session_column(element):
        if element.name not in _CONVERSATION_WIDE:
            yield element.name
    elif isinstance(element, BinaryExpression) and _compares_id_with_foreign_key(element):
        yield "messages, calls, turns and usage"
    elif isinstance(element, Select):
        if not _selects_from_sessions(element):
            yield from (name for child in element.get_children() for name in _per_segment_values(child))
    elif isinstance(element, OneFileOrEveryProfile):
        # This is part of ``HermesSession.started``, which falls back on the session's first message. It reads
        # messages, but is allowed, because the first segment's start is the conversation's start.
        return
    elif not is_table(element):
        yield from (name for child in element.get_children() for name in _per_segment_values(child))


def _is_session_column(element: Any) -> bool:
    return isinstance(element, ColumnClause) and element.table == _SESSIONS


def _compares_id_with_foreign_key(comparison: BinaryExpression[Any]) -> bool:
    """Whether a comparison is like ``HermesSession.id == Message.session_id``, which finds one segment's rows."""
    for one, other in (comparison.left, comparison.right), (comparison.right, comparison.left):
        column = other.element.selected_columns[0] if isinstance(other, ScalarSelect) else other
        if _is_session_column(one) and one.name == "id" and isinstance(column, ColumnClause):
            return any(key.column is _SESSIONS.c.id for key in column.foreign_keys)
    return False


def _selects_from_sessions(subquery: Select[*tuple[Any, ...]]) -> bool:
    """Whether a subquery has ``sessions`` in its own FROM clause, as that of ``Conversation.sessions.any()`` has.

    Inside such a subquery, ``HermesSession`` does not mean the first segment, so any condition is allowed.
    """
    froms = subquery.get_final_froms()
    joined = (side for join in froms if isinstance(join, Join) for side in (join.left, join.right))
    return (
        Conversation.__table__ in froms
        or _SESSIONS in (*subquery.columns_clause_froms, *joined)
        or froms == [_SESSIONS]
    )
