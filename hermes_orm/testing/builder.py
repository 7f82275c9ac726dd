"""Writes a small Hermes database for a test, with the rows that Hermes' own ``SessionDB`` would write."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, date, datetime
from typing import Any, Self
from uuid import uuid4

from sqlalchemy import URL, Connection, NullPool, create_engine, func, select
from sqlalchemy.dialects.sqlite import insert

from ..errors import BadInput
from ..models import Base
from ..models.base import NEWEST_VERSION
from ..profiles import StrPath, absolute
from ..rules.cells import json_object
from . import builder_input as checked
from .builder_input import Call
from .new_files import new_file

_FIRST_START = datetime(2026, 1, 1, 12, tzinfo=UTC).timestamp()
_DEFAULT_MODEL = "test-model"
# When Hermes copies messages, it writes the copies at nearly the same instant, and our rules recognise them by that. So
# the builder's rows must be further apart.
_SECONDS_BETWEEN_ROWS = 2.0
_SECONDS_BETWEEN_TURNS = 10.0  # Also before a session that is given no start.
_BILLING_COLUMNS = ("billing_provider", "billing_base_url", "billing_mode")

_sessions, _messages, _usage, _prompts = (
    Base.metadata.tables[name] for name in ("sessions", "messages", "session_model_usage", "system_prompts")
)


class Builder:
    """Writes a new Hermes database of the newest schema, at ``path`` or as ``state.db`` in that folder.

    Each call is committed at once and leaves no connection open, so a test can open, refresh or sync between calls.
    """

    def __init__(self, path: StrPath) -> None:
        place = absolute(path)
        file = new_file(place / "state.db" if place.is_dir() else place)
        self._engine = create_engine(URL.create("sqlite", database=str(file)), poolclass=NullPool, hide_parameters=True)
        self._session_count = 0
        self._latest: float | None = None  # The latest time that has been written.
        self._row_times: set[float] = set()
        with self._writing() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            Base.metadata.create_all(connection)
            connection.exec_driver_sql("CREATE TABLE schema_version (version INTEGER NOT NULL)")
            connection.exec_driver_sql("INSERT INTO schema_version VALUES (?)", (NEWEST_VERSION,))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self._engine.dispose()

    def session(self, **columns: Any) -> BuiltSession:
        """Begin a session. Pass any stored columns of ``HermesSession``, and ``started`` and ``ended`` as times.

        The default source is 'cli'. By default the first session starts at noon UTC on 1 January 2026, and each later
        one starts after the latest row.
        """
        return BuiltSession(self, {"source": "cli"} | checked.session_cells(columns))

    @contextmanager
    def _writing(self) -> Iterator[Connection]:
        with self._engine.begin() as connection:
            connection.exec_driver_sql("PRAGMA synchronous = OFF")
            yield connection

    def _unused_time(self, time: float) -> float:
        """Return a time that no row has yet. Rows with equal text and time would look like a session and its fork."""
        while time in self._row_times:
            time += 0.001
        self._row_times.add(time)
        return time

    def _new_id(self, start: float) -> str:
        """Make a session id that sorts in order of writing, and that no other builder's file has.

        Sessions with the same id and start in two files would be taken for one session.
        """
        self._session_count += 1
        return f"{datetime.fromtimestamp(start, UTC):%Y%m%d_%H%M%S}_{self._session_count:04x}{uuid4().hex[:8]}"


class BuiltSession:
    """A session that a ``Builder`` has written, and can go on writing."""

    id: str

    def __init__(self, builder: Builder, cells: dict[str, Any], parent: BuiltSession | None = None) -> None:
        self._builder, self._parent = builder, parent
        self._has_given_start = "started_at" in cells
        after = parent._busy_until if parent else builder._latest
        default_start = (
            _FIRST_START if after is None else after + (_SECONDS_BETWEEN_ROWS if parent else _SECONDS_BETWEEN_TURNS)
        )
        self._start: float = cells.get("started_at", min(default_start, cells.get("ended_at", default_start)))
        self.id = cells["id"] if "id" in cells else builder._new_id(self._start)
        self._model: str | None = cells.get("model")
        self._billing = {name: cells.get(name, "") for name in _BILLING_COLUMNS}
        self._last_request: float | None = None
        self._last_row: float | None = None
        # The time of the latest row of this session or of any of its subagents.
        self._busy_until: float = self._start
        with builder._writing() as connection:
            _insert_session(connection, {"id": self.id, "started_at": self._start} | cells)
        self._advance_clocks(self._start)

    def subagent(self, **columns: Any) -> BuiltSession:
        """Begin a subagent's session for this session's latest turn. It takes the arguments of ``Builder.session``."""
        cells: dict[str, Any] = {"source": "subagent", "model": self._model} | checked.session_cells(columns)
        config = (json_object(cells.get("model_config")) or {}) | {"_delegate_from": self.id}
        link = {"parent_session_id": self.id, "model_config": json.dumps(config)}
        return BuiltSession(self._builder, cells | link, parent=self)

    def turn(
        self,
        request: str,
        reply: str,
        *,
        calls: Iterable[tuple[str, Mapping[str, Any], Any]] = (),
        model: str | None = None,
        at: date | str | float | None = None,
        input_tokens: int = 0,
        output_tokens: int = 0,
        cache_read_tokens: int = 0,
        cache_write_tokens: int = 0,
        reasoning_tokens: int = 0,
        cost_usd: float | None = None,
    ) -> Self:
        """Write a request at the time ``at``, the tool calls that the model made for it, and its reply.

        Each call is a tool's name, its arguments and its result. Without ``cost_usd`` the tokens are unpriced.
        Returns this session.
        """
        request, reply = checked.text("request", request), checked.text("reply", reply)
        tool_calls = checked.calls(calls)
        rows = _turn_rows(request, reply, tool_calls)
        tokens = {
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
            "cache_read_tokens": cache_read_tokens,
            "cache_write_tokens": cache_write_tokens,
            "reasoning_tokens": reasoning_tokens,
        }
        spend: dict[str, float] = {name: checked.count(name, value) for name, value in tokens.items()}
        spend["api_call_count"] = sum(row["role"] == "assistant" for row in rows)
        spend["estimated_cost_usd"] = 0.0 if cost_usd is None else checked.dollars("cost_usd", cost_usd)
        model = (self._model or _DEFAULT_MODEL) if model is None else checked.text("model", model)
        request_time = self._request_time(at)
        first = request_time if self._last_row is None else max(request_time, self._last_row + _SECONDS_BETWEEN_ROWS)
        times = [self._builder._unused_time(first + _SECONDS_BETWEEN_ROWS * place) for place in range(len(rows))]
        start = first if at is not None and self._start_can_move else self._start

        cost_columns = self._cost_columns(is_priced=cost_usd is not None)
        added = spend | {"message_count": len(rows), "tool_call_count": len(tool_calls)}
        totals = {name: func.coalesce(_sessions.c[name], 0) + value for name, value in added.items()}
        changes = totals | cost_columns | {"model": self._model or model, "started_at": start}
        with self._builder._writing() as connection:
            for row, time in zip(rows, times, strict=True):
                cells = row | {"session_id": self.id, "timestamp": time, "message_uid": uuid4().hex}
                connection.execute(_messages.insert(), cells)
            connection.execute(_sessions.update().where(_sessions.c.id == self.id).values(changes))
            key = {"session_id": self.id, "model": model, **self._billing}
            _add_usage(connection, key, spend, cost_columns | {"last_seen": times[-1]}, first_seen=times[1])

        if start != self._start:
            self._start = self._busy_until = start
        self._model, self._last_request, self._last_row = self._model or model, request_time, times[-1]
        self._advance_clocks(times[-1])
        return self

    @property
    def _start_can_move(self) -> bool:
        """Whether the session has neither a given start nor a turn. Its start then moves to its first turn's ``at``."""
        return not self._has_given_start and self._last_row is None

    def _request_time(self, at: object) -> float:
        if at is None:
            return self._busy_until + (0 if self._last_row is None else _SECONDS_BETWEEN_TURNS)
        request_time = checked.seconds("at", at)
        earliest = self._start if self._last_request is None else self._last_request
        if request_time < earliest and not self._start_can_move:
            raise BadInput(
                f"at is before this session's start or its last turn, {datetime.fromtimestamp(earliest, UTC)}. "
                "Write its turns in order, or give the session an earlier started=."
            )
        return request_time

    def _cost_columns(self, *, is_priced: bool) -> dict[str, Any]:
        if is_priced:
            return {"cost_status": "estimated", "cost_source": "official_docs_snapshot"}
        is_included = self._billing["billing_mode"] == "subscription_included"
        return {"cost_status": "included" if is_included else "unknown", "cost_source": "none"}

    def _advance_clocks(self, time: float) -> None:
        """Note that a row was written at ``time``, so that the default times of later sessions and turns follow it."""
        self._builder._latest = max(time, self._builder._latest or time)
        session: BuiltSession | None = self
        while session:
            session._busy_until = max(session._busy_until, time)
            session = session._parent


def _insert_session(connection: Connection, cells: dict[str, Any]) -> None:
    for name in cells.keys() & {"id", "title"}:
        if connection.scalar(select(func.count()).where(_sessions.c[name] == cells[name])):
            raise BadInput(f"Another session has this {name}, and Hermes allows each only once. Choose another.")
    if (prompt := cells.pop("system_prompt", None)) is not None:  # Since schema 25, Hermes stores each prompt once.
        cells["system_prompt_hash"] = digest = hashlib.sha256(prompt.encode()).hexdigest()
        connection.execute(insert(_prompts).values(hash=digest, prompt=prompt).on_conflict_do_nothing())
    connection.execute(_sessions.insert(), {"created_source": cells["source"]} | cells)


def _turn_rows(request: str, reply: str, calls: list[Call]) -> list[dict[str, Any]]:
    """Return a turn's messages: the request, one message with all tool calls, each call's result, and the reply."""
    rows: list[dict[str, Any]] = [{"role": "user", "content": request}]
    if by_id := {f"call_{uuid4().hex[:12]}": call for call in calls}:
        listed = [
            {"id": key, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for key, call in by_id.items()
        ]
        rows.append(
            {"role": "assistant", "content": "", "tool_calls": json.dumps(listed), "finish_reason": "tool_calls"}
        )
        rows += (
            {"role": "tool", "content": call.result, "tool_call_id": key, "tool_name": call.name}
            for key, call in by_id.items()
        )
    return [*rows, {"role": "assistant", "content": reply, "finish_reason": "stop"}]


def _add_usage(
    connection: Connection, key: dict[str, Any], spend: dict[str, float], latest: dict[str, Any], *, first_seen: float
) -> None:
    """Add ``spend`` to the usage row with this key, and overwrite the columns in ``latest``.

    Hermes keeps one such row for each session, model and way of billing.
    """
    new = insert(_usage).values(key | spend | latest | {"first_seen": first_seen})
    sums = {name: _usage.c[name] + value for name, value in spend.items()}
    connection.execute(new.on_conflict_do_update(index_elements=list(_usage.primary_key), set_=sums | latest))
