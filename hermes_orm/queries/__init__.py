"""Builders: functions that return a ``Select``. They run nothing, so you can extend it with ``where`` or ``limit``.

This file has the public builders. Behind them:

- The statements: ``usage_totals``, ``tools``, ``conversation_list`` and ``message_lists``.
- Their shared parts: ``period`` (``since``, ``until`` and ``tz``), ``calendar`` (days in a time zone),
  ``fact_lookups`` (facts about a session) and ``portable`` (the same order on every database).
- Checks that raise an error if a user extends a statement so that its answer would be wrong. ``statement_checks``
  says how they work. ``join_check`` guards all but ``message_counts``, ``usage_checks`` guards ``usage_by``, and
  ``conversation_checks`` guards ``conversations``.
- The queries behind methods of ``HermesDB``: ``match``, ``missing`` and ``strays``.
- The queries behind commands: ``listings`` (export), ``report_figures`` (report) and ``narrow_search`` (search).

A *segment* is one of the sessions that compression has chained into a conversation. A *share* is the part of a row of
usage that is estimated to have been spent at one time. A *fact* is a derived value, from ``models.fact_tables``.
"""

from __future__ import annotations

from datetime import datetime
from typing import Any

from sqlalchemy import Select

from ..models import Message
from . import conversation_list, message_lists, tools, usage_totals
from .period import Bound, Period, Zone

__all__ = ["context", "conversations", "history", "message_counts", "search", "skill_stats", "tool_stats", "usage_by"]


def usage_by(
    *dimensions: usage_totals.Dimension,
    since: Bound = None,
    until: Bound = None,
    tz: Zone = None,
    spread: bool = True,
) -> Select[*tuple[Any, ...]]:
    """Select ``Usage`` totals for each combination of ``dimensions``; with none, the grand total.

    A dimension is ``"hour"``, ``"day"``, ``"week"``, ``"month"``, ``"model"``, ``"provider"``, ``"source"``,
    ``"task"``, ``"cron_job"``, ``"owner_id"``, ``"project"``, ``"chat"``, ``"kanban_task"``, ``"origin"``,
    ``"conversation_id"``, ``"lineage_kind"``, ``"profile"``, or any column.
    The result has the dimensions, then ``api_calls``, the five kinds of token, ``total_tokens``, ``cost_usd``,
    ``unpriced_tokens`` and ``cache_hit_rate``.

    Hermes stores a session's totals, but not when they were spent. So days and periods are estimates: the usage is
    divided among the session's replies. With ``spread=False``, all of it is dated at the session's start instead.
    ``since`` is inclusive and ``until`` exclusive. Days and naive bounds are in ``tz``, by default local time.
    """
    return usage_totals.usage_by(dimensions, Period.of(since, until, tz), spread=spread)


def tool_stats(since: Bound = None, until: Bound = None, tz: Zone = None) -> Select[str | None, int, int, int, int]:
    """Select ``name``, ``calls``, ``failures``, ``unanswered`` and ``sessions`` for each tool, most used first.

    ``since`` is inclusive and ``until`` exclusive. Naive bounds are in ``tz``, by default local time.
    """
    return tools.tool_stats(Period.of(since, until, tz))


def skill_stats(since: Bound = None, until: Bound = None, tz: Zone = None) -> Select[str, int, int, int]:
    """Select ``name``, ``uses``, ``typed`` and ``sessions`` for each skill, most used first.

    A use is a request that invokes the skill, or a call with which the model loads it. ``typed`` counts the
    requests that a person wrote. The period is as in ``tool_stats``.
    """
    return tools.skill_stats(Period.of(since, until, tz))


def conversations(
    since: Bound = None, until: Bound = None, tz: Zone = None
) -> Select[str, str | None, str, str, datetime | None, datetime | None, int, int, int, float | None, float | None]:
    """Select one row for each conversation, newest activity first.

    The columns are ``id``, ``title``, ``source``, ``lineage_kind``, ``started``, ``last_active``, ``messages``,
    ``total_tokens``, ``unpriced_tokens`` and ``cost_usd`` over all its segments, and ``task_cost_usd``, which adds
    the cost of its subagents. Each subagent also has a row of its own.

    Conditions can use any attribute of ``Conversation``, and those attributes of ``HermesSession`` that hold for a
    whole conversation, such as ``source``. ``since`` and ``until`` select the conversations that began or have a
    message in that period. Their totals still cover the whole conversation.
    """
    return conversation_list.conversations(Period.of(since, until, tz))


def history(
    session_id: str | None = None, since: Bound = None, until: Bound = None, tz: Zone = None
) -> Select[Message]:
    """Select the messages of a session's whole conversation, or of all conversations. Each appears once, in order.

    Summaries, undone turns and Hermes' bookkeeping rows are left out. A branch begins with copies of its parent's
    messages. ``history(branch_id)`` includes those copies, while ``history()`` has only the parent's originals.
    ``since`` and ``until`` select the messages that were sent in that period.
    """
    return message_lists.history(session_id, Period.of(since, until, tz))


def context(session_id: str) -> Select[Message]:
    """Select the messages of one session that the model would see now.

    Unlike ``history``, this includes summaries and copied messages, and leaves out the rows that Hermes has marked
    as inactive.
    """
    return message_lists.context(session_id)


def message_counts() -> Select[str, int]:
    """Select ``session_id`` and ``messages`` for every session. The counts add up to the rows of ``history()``."""
    return message_lists.message_counts()


def search(text: str) -> Select[Message]:
    """Select the history messages whose text holds every word of ``text``, in any letter case, newest first.

    No character has a special meaning, and no index is needed.
    """
    return message_lists.search(text)
