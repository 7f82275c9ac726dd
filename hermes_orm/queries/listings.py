"""The flat tables that the command exports, for a period and for one conversation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Select, literal, select

from ..facts.views import view_of
from ..models import Conversation, HermesSession, Message, ToolCall, Turn, Usage
from ..models.sql import Incidental
from ..rules.spend.counters import COUNTERS
from . import conversation_list, message_lists
from .period import Period
from .session_extras import origin_of, session_fact
from .tools import CALLED_AT
from .usage_totals import usage_by

Listing = Select[*tuple[Any, ...]]

_USAGE = tuple(column.name for column in view_of(Usage).selected_columns if column.name != "id")
_FIRST = ("session_id", "task", "from_counters")  # These order the rows of usage.
_CALLS, _TURNS = (tuple(view_of(model).selected_columns.keys()) for model in (ToolCall, Turn))
_MESSAGES = ("id", "session_id", "role", "sent", "text", "tool_calls", "tool_call_id", "tool_name", "author")
# A list of calls or messages is useful without these, so it is not refused where a warehouse keeps no text.
_TEXT = ("arguments", "result", "text", "tool_calls")


@dataclass(frozen=True)
class Listings:
    """``session`` stands for its whole conversation. ``with_origin`` adds the column ``origin``."""

    period: Period
    session: str | None
    with_origin: bool = False

    def _origin(self, session_id: Any) -> list[Any]:
        return [origin_of(session_id)] if self.with_origin else []

    def _of_conversation(self, session_id: Any) -> list[ColumnElement[bool]]:
        return [] if self.session is None else [session_id.in_(conversation_list.segments_of(literal(self.session)))]

    def _columns(self, model: Any, names: tuple[str, ...]) -> list[Any]:
        columns = {name: getattr(model, name) for name in names}
        columns |= {name: Incidental(columns[name].expression) for name in _TEXT if name in columns}
        labelled = [*(column.label(name) for name, column in columns.items()), *self._origin(model.session_id)]
        return sorted(labelled, key=lambda column: column.name == "skill")  # The newest column comes last.

    def conversations(self) -> Listing:
        found = conversation_list.conversations(self.period).where(*self._of_conversation(Conversation.id))
        return found.add_columns(*self._origin(Conversation.id))

    def usage(self) -> Listing:
        """A row for each row of usage; in a period, the part of it that falls there."""
        names = "source", "conversation_id", "owner_id", "cron_job"
        source, *others = (session_fact(name, HermesSession.id).label(name) for name in names)
        origin = self._origin(Usage.session_id)
        about = source, HermesSession.started.label("started"), *others, *origin
        own = [getattr(Usage, name) for name in _USAGE if name not in (*COUNTERS, "total_tokens", "cost_usd", *_FIRST)]
        spent = usage_by([*origin, *(getattr(Usage, name) for name in _FIRST), *own, Usage.id, *about], self.period)
        shown = (spent.selected_columns[name] for name in _USAGE)
        return spent.with_only_columns(*shown, *about).where(*self._of_conversation(Usage.session_id))

    def spend(self) -> Listing:
        names = "hour", "day", Usage.session_id, "owner_id", "source", "cron_job", "model", "provider", "task"
        spent = usage_by([*names, *self._origin(Usage.session_id)], self.period)
        return spent.where(*self._of_conversation(Usage.session_id))

    def _events(self, model: Any, time: Any, names: tuple[str, ...]) -> Listing:
        found = select(*self._columns(model, names))
        return found.where(*self.period.holds(time), *self._of_conversation(model.session_id))

    def tool_calls(self) -> Listing:
        return self._events(ToolCall, CALLED_AT, _CALLS).order_by(ToolCall.message_id, ToolCall.position)

    def turns(self) -> Listing:
        return self._events(Turn, Turn.__table__.c.started_at, _TURNS).order_by(Turn.message_id)

    def messages(self) -> Listing:
        history = message_lists.history(self.session, self.period)
        return history.with_only_columns(*self._columns(Message, _MESSAGES))
