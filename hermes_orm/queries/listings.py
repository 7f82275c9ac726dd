"""The statements behind ``hermes-orm export``. Each selects one flat table, called a listing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Select, literal, select

from ..facts.views import view_of
from ..models import Conversation, HermesSession, Message, ToolCall, Turn, Usage
from ..models.sql import Incidental
from ..rules.spend.counters import COUNTERS
from . import conversation_list, message_lists
from .fact_lookups import origin_of, session_fact
from .period import Period
from .tools import CALLED_AT
from .usage_totals import usage_by

ExportQuery = Select[*tuple[Any, ...]]

_USAGE_COLUMNS = tuple(column.name for column in view_of(Usage).selected_columns if column.name != "id")
_USAGE_SORT_COLUMNS = ("session_id", "task", "from_counters")
_CALL_COLUMNS, _TURN_COLUMNS = (tuple(view_of(model).selected_columns.keys()) for model in (ToolCall, Turn))
_MESSAGE_COLUMNS = ("id", "session_id", "role", "sent", "text", "tool_calls", "tool_call_id", "tool_name", "author")
# A warehouse without text exports these columns as NULL instead of raising an error, because the others are useful.
_TEXT_COLUMNS = ("arguments", "result", "text", "tool_calls")


@dataclass(frozen=True)
class ExportQueries:
    """Builds each listing with the same filters.

    If ``session`` is an id, only the rows of that session's whole conversation are listed.
    """

    period: Period
    session: str | None

    def _in_conversation(self, session_id: Any) -> list[ColumnElement[bool]]:
        return [] if self.session is None else [session_id.in_(conversation_list.segments_of(literal(self.session)))]

    def _columns(self, model: Any, names: tuple[str, ...]) -> list[Any]:
        columns = {name: getattr(model, name) for name in names}
        columns |= {name: Incidental(columns[name].expression) for name in _TEXT_COLUMNS if name in columns}
        labelled = [*(column.label(name) for name, column in columns.items()), origin_of(model.session_id)]
        # ``skill`` goes last, even after ``origin``, because an export gains columns only at its end.
        return sorted(labelled, key=lambda column: column.name == "skill")

    def conversations(self) -> ExportQuery:
        statement = conversation_list.conversations(self.period).where(*self._in_conversation(Conversation.id))
        return statement.add_columns(origin_of(Conversation.id))

    def usage(self) -> ExportQuery:
        """List each row of ``Usage``. With a period, a row shows only what it spent in that period."""
        facts = "source", "conversation_id", "owner_id", "cron_job"
        source, *other_facts = (session_fact(name, HermesSession.id).label(name) for name in facts)
        origin = origin_of(Usage.session_id)
        session_columns = source, HermesSession.started.label("started"), *other_facts, origin
        summed = *COUNTERS, "total_tokens", "cost_usd"
        not_summed = *_USAGE_SORT_COLUMNS, *(n for n in _USAGE_COLUMNS if n not in (*summed, *_USAGE_SORT_COLUMNS))
        # ``usage_by`` adds up the shares in the period. Grouping by ``Usage.id`` gives one result for each row of
        # usage. The other dimensions make their columns selectable, and their order is the sort order.
        dimensions = [origin, *(getattr(Usage, name) for name in not_summed), Usage.id, *session_columns]
        totals = usage_by(dimensions, self.period)
        usage_columns = (totals.selected_columns[name] for name in _USAGE_COLUMNS)
        statement = totals.with_only_columns(*usage_columns, *session_columns)
        return statement.where(*self._in_conversation(Usage.session_id))

    def spend(self) -> ExportQuery:
        """List what each session spent in each hour, by model, provider and task."""
        dimensions = "hour", "day", Usage.session_id, "owner_id", "source", "cron_job", "model", "provider", "task"
        totals = usage_by([*dimensions, origin_of(Usage.session_id)], self.period)
        return totals.where(*self._in_conversation(Usage.session_id))

    def _rows_in_period(self, model: Any, time: Any, names: tuple[str, ...]) -> ExportQuery:
        statement = select(*self._columns(model, names))
        return statement.where(*self.period.conditions_on(time), *self._in_conversation(model.session_id))

    def tool_calls(self) -> ExportQuery:
        return self._rows_in_period(ToolCall, CALLED_AT, _CALL_COLUMNS).order_by(ToolCall.message_id, ToolCall.position)

    def turns(self) -> ExportQuery:
        return self._rows_in_period(Turn, Turn.__table__.c.started_at, _TURN_COLUMNS).order_by(Turn.message_id)

    def messages(self) -> ExportQuery:
        history = message_lists.history(self.session, self.period)
        return history.with_only_columns(*self._columns(Message, _MESSAGE_COLUMNS))
