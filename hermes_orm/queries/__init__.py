"""Builders of ``Select`` statements. They run nothing, so each can be extended with ``where`` or ``limit``."""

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
    After them come ``api_calls``, the five kinds of token, ``total_tokens``, ``cost_usd``,
    ``unpriced_tokens`` and ``cache_hit_rate``.

    Hermes stores no usage for each day. With ``spread``, a session's usage is shared among its replies, which is
    an estimate; without, it all falls on the session's start. ``since`` is inclusive and ``until`` exclusive.
    Days and naive bounds are in ``tz``, by default local time.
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
    its subagents. A subagent has a row too. Conditions can name ``Conversation``, and of ``HermesSession`` what all
    segments share. A period keeps the conversations that began or have a message in it, with their whole figures.
    """
    return conversation_list.conversations(Period.of(since, until, tz))


def history(
    session_id: str | None = None, since: Bound = None, until: Bound = None, tz: Zone = None
) -> Select[Message]:
    """Select the messages of a session's whole conversation, or of all: each once, in order.

    Summaries, bookkeeping and undone rows are left out. A branch's history keeps the opening that it took from
    its parent; the history of all has those messages only in the parent. A period keeps those sent in it.
    """
    return message_lists.history(session_id, Period.of(since, until, tz))


def context(session_id: str) -> Select[Message]:
    """Select the rows of one session that the model would see now: the live ones, with summaries and copies."""
    return message_lists.context(session_id)


def message_counts() -> Select[str, int]:
    """Select ``session_id`` and ``messages`` for every session. The counts add up to the rows of ``history()``."""
    return message_lists.message_counts()


def search(text: str) -> Select[Message]:
    """Select the history messages whose text holds every word of ``text``, in any letter case, newest first.

    No character has a special meaning, and no index is needed.
    """
    return message_lists.search(text)
