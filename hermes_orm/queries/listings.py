"""The flat tables that the command exports, for a period and for one conversation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Select, literal, tuple_

from ..facts.views import view_of
from ..models import ToolCall, Turn, Usage
from ..rules.spend import COUNTERS
from . import conversation_list, messages
from .period import Period
from .portable import ascending
from .source import Condition, Dated, Source
from .tools import within
from .usage import usage_by

Listing = Select[*tuple[Any, ...]]

_USAGE = tuple(column.name for column in view_of(Usage).selected_columns if column.name != "id")
_CALLS, _TURNS = (tuple(view_of(model).selected_columns.keys()) for model in (ToolCall, Turn))
_MESSAGES = ("id", "session_id", "role", "sent", "text", "tool_calls", "tool_call_id", "tool_name", "author")


@dataclass(frozen=True)
class Listings:
    """``session`` stands for its whole conversation. Over a warehouse or ``with_origin``, ``origin`` comes last."""

    source: Source
    period: Period
    session: str | None
    with_origin: bool = False

    def _origin(self, row: Any) -> list[Any]:
        return self.source.origin(row) or ([self.source.origin_of(row)] if self.with_origin else [])

    def _of_conversation(self, row: Any, session_id: Any) -> list[Condition]:
        if self.session is None:
            return []
        segments = conversation_list.segments_of(self.source, literal(self.session))
        return [tuple_(*self.source.origin(row), session_id).in_(segments)]

    def _columns(self, model: Any, names: tuple[str, ...]) -> list[Any]:
        return [*(getattr(model, name).label(name) for name in names), *self._origin(model)]

    def conversations(self) -> Listing:
        source = self.source
        wanted = (
            *conversation_list.is_active_in(source, self.period),
            *self._of_conversation(source.session, source.session.id),
        )
        found = conversation_list.conversations(source).where(*wanted)
        return found if "origin" in found.selected_columns else found.add_columns(*self._origin(source.session))

    def usage(self) -> Listing:
        """A row for each row of usage; in a period, the part of it that falls there."""
        source, usage, session = self.source, self.source.usage, self.source.session
        facts = [
            source.fact(session, name).label(name) for name in ("source", "conversation_id", "owner_id", "cron_job")
        ]
        origin = self._origin(usage)
        about = facts[0], session.started.label("started"), *facts[1:], *origin
        own = [getattr(usage, name) for name in _USAGE if name not in (*COUNTERS, "total_tokens", "cost_usd")]
        spent = usage_by(source, [*origin, usage.session_id, *usage.__table__.primary_key, *own, *about], self.period)
        shown = (spent.selected_columns[name] for name in _USAGE)
        return spent.with_only_columns(*shown, *about).where(*self._of_conversation(usage, usage.session_id))

    def spend(self) -> Listing:
        usage = self.source.usage
        names = "hour", "day", usage.session_id, "owner_id", "source", "cron_job", "model", "provider", "task"
        spent = usage_by(self.source, [*names, *self._origin(usage)], self.period)
        return spent.where(*self._of_conversation(usage, usage.session_id))

    def _events(self, events: Dated, names: tuple[str, ...], *order: Any) -> Listing:
        rows = events.rows
        found = within(self.source, events, self.period, *self._columns(rows, names))
        return found.where(*self._of_conversation(rows, rows.session_id)).order_by(
            *ascending(*self.source.origin(rows)), *order
        )

    def tool_calls(self) -> Listing:
        return self._events(self.source.calls, _CALLS, self.source.call.message_id, self.source.call.position)

    def turns(self) -> Listing:
        return self._events(self.source.turns, _TURNS, self.source.turn.message_id)

    def messages(self) -> Listing:
        message = self.source.message
        history = messages.history(self.source, self.session).where(*self.period.holds(message.sent))
        return history.with_only_columns(*self._columns(message, _MESSAGES))
