"""Refuses a condition on ``conversations()`` that would see only the first segment of each conversation."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sqlalchemy import BinaryExpression, ColumnClause, FromClause, Join, ScalarSelect, Select, null

from ..errors import BadInput
from ..models import Conversation, HermesSession
from ..models.sql import Either, Fact
from .checked import Checked, is_table, join_conditions

_SESSIONS = HermesSession.__table__
# The columns and facts whose value in the first segment is the conversation's.
_OF_THE_WHOLE = {
    *("id", "source", "created_source", "user_id", "session_key", "chat_id", "chat_type", "thread_id", "display_name"),
    *("origin_json", "parent_session_id", "started_at", "cwd", "git_repo_root", "profile_name", "transport_profile"),
    *("lineage_kind", "conversation_id", "task_root_id", "owner_id", "cron_job", "project", "chat", "kanban_task"),
    *("origin", "is_shared", "profile"),
    "archived",  # Hermes archives all segments together.
}


class FirstSegmentId(Checked):
    def check(self, statement: Select[*tuple[Any, ...]], froms: list[FromClause]) -> None:
        if sum(isinstance(join, Join) and join.right == _SESSIONS for join in froms) > 1:
            raise BadInput(
                "On conversations(), HermesSession is already the first segment. To join all segments, use "
                ".join(Conversation.sessions.of_type(aliased(HermesSession))), or begin with select(Conversation)."
            )
        # Without its columns, what is left of a statement is its conditions and its order.
        conditions = [*statement.with_only_columns(null()).get_children(), *join_conditions(froms)]
        for name in (name for condition in conditions for name in _differing(condition)):
            raise BadInput(
                f"The segments of a conversation differ in their {name}, and on conversations(), HermesSession is only "
                "the first. For the whole, name Conversation, as in .where(Conversation.cost_usd > 2). "
                "For any segment, use .where(Conversation.sessions.any(HermesSession.model == 'x'))."
            )


def _differing(element: Any) -> Iterator[str]:
    """What a condition reads of the first segment, and is different in the others."""
    if isinstance(element, Fact) and _is_of_session(element.key_column):
        if element.fact_name not in _OF_THE_WHOLE:
            yield element.fact_name.removesuffix("_at")
    elif _is_of_session(element):
        if element.name not in _OF_THE_WHOLE:
            yield element.name
    elif isinstance(element, BinaryExpression) and _finds_rows_of_session(element):
        yield "messages, calls, turns and usage"
    elif isinstance(element, Select):
        if not _has_own_sessions(element):
            yield from (name for child in element.get_children() for name in _differing(child))
    elif not is_table(element) and not isinstance(element, Either):  # The only Either is the session's start.
        yield from (name for child in element.get_children() for name in _differing(child))


def _is_of_session(element: Any) -> bool:
    return isinstance(element, ColumnClause) and element.table == _SESSIONS


def _finds_rows_of_session(comparison: BinaryExpression[Any]) -> bool:
    """Whether it compares the session's id with a column that refers to one, such as ``Message.session_id``."""
    for one, other in (comparison.left, comparison.right), (comparison.right, comparison.left):
        column = other.element.selected_columns[0] if isinstance(other, ScalarSelect) else other
        if _is_of_session(one) and one.name == "id" and isinstance(column, ColumnClause):
            return any(key.column is _SESSIONS.c.id for key in column.foreign_keys)
    return False


def _has_own_sessions(subquery: Select[*tuple[Any, ...]]) -> bool:
    """Whether ``HermesSession`` means the subquery's own rows, as it does in ``Conversation.sessions.any()``."""
    froms = subquery.get_final_froms()
    joined = (side for join in froms if isinstance(join, Join) for side in (join.left, join.right))
    return (
        Conversation.__table__ in froms
        or _SESSIONS in (*subquery.columns_clause_froms, *joined)
        or froms == [_SESSIONS]
    )
