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
# Seconds between two rows, and before a session or a turn that is given no time. Rows that are written at the same
# instant are how Hermes' copies give themselves away, so the rules would take closer ones for copies.
_STEP, _PAUSE = 2.0, 10.0
_ROUTE = ("billing_provider", "billing_base_url", "billing_mode")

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
        """Begin a session, with any stored columns of ``HermesSession``, and ``started`` and ``ended`` as times.

        By default its source is 'cli', and it starts after all that has been written, or at noon UTC on 1 January 2026.
        """
        return BuiltSession(self, {"source": "cli"} | checked.session_cells(columns))

    @contextmanager
    def _writing(self) -> Iterator[Connection]:
        with self._engine.begin() as connection:
            connection.exec_driver_sql("PRAGMA synchronous = OFF")
            yield connection

    def _unused_time(self, time: float) -> float:
        """Two sessions with the same words at the very same time would be taken for one and its fork."""
        while time in self._row_times:
            time += 0.001
        self._row_times.add(time)
        return time

    def _new_id(self, start: float) -> str:
        """The number keeps ids in order. The random end keeps two files' sessions from being taken for clones."""
        self._session_count += 1
        return f"{datetime.fromtimestamp(start, UTC):%Y%m%d_%H%M%S}_{self._session_count:04x}{uuid4().hex[:8]}"


class BuiltSession:
    """A session that a ``Builder`` has written, and can go on writing."""

    id: str

    def __init__(self, builder: Builder, cells: dict[str, Any], parent: BuiltSession | None = None) -> None:
        self._builder, self._parent = builder, parent
        self._has_given_start = "started_at" in cells
        after = parent._busy_until if parent else builder._latest
        default_start = _FIRST_START if after is None else after + (_STEP if parent else _PAUSE)
        self._start: float = cells.get("started_at", min(default_start, cells.get("ended_at", default_start)))
        self.id = cells["id"] if "id" in cells else builder._new_id(self._start)
        self._model: str | None = cells.get("model")
        self._route = {name: cells.get(name, "") for name in _ROUTE}
        self._last_request: float | None = None
        self._last_row: float | None = None
        self._busy_until: float = self._start  # Unlike the last row's time, it includes its subagents' work.
        with builder._writing() as connection:
            _insert_session(connection, {"id": self.id, "started_at": self._start} | cells)
        self._reach(self._start)

    def subagent(self, **columns: Any) -> BuiltSession:
        """Begin a session to which this one's latest turn delegates. It takes the arguments of ``Builder.session``."""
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
        rows = _turn_rows(checked.text("request", request), checked.text("reply", reply), made := checked.calls(calls))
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
        asked = self._request_time(at)
        first = asked if self._last_row is None else max(asked, self._last_row + _STEP)
        times = [self._builder._unused_time(first + _STEP * place) for place in range(len(rows))]
        start = first if at is not None and self._start_can_move else self._start

        pricing = self._pricing(is_priced=cost_usd is not None)
        added = spend | {"message_count": len(rows), "tool_call_count": len(made)}
        totals = {name: func.coalesce(_sessions.c[name], 0) + value for name, value in added.items()}
        changes = totals | pricing | {"model": self._model or model, "started_at": start}
        with self._builder._writing() as connection:
            for row, time in zip(rows, times, strict=True):
                cells = row | {"session_id": self.id, "timestamp": time, "message_uid": uuid4().hex}
                connection.execute(_messages.insert(), cells)
            connection.execute(_sessions.update().where(_sessions.c.id == self.id).values(changes))
            key = {"session_id": self.id, "model": model, **self._route}
            _add_usage(connection, key, spend, pricing | {"last_seen": times[-1]}, first_seen=times[1])

        if start != self._start:
            self._start = self._busy_until = start
        self._model, self._last_request, self._last_row = self._model or model, asked, times[-1]
        self._reach(times[-1])
        return self

    @property
    def _start_can_move(self) -> bool:
        """Whether the start is only our own choice, so that it follows the time that the first turn is given."""
        return not self._has_given_start and self._last_row is None

    def _request_time(self, at: object) -> float:
        if at is None:
            return self._busy_until + (0 if self._last_row is None else _PAUSE)
        asked = checked.seconds("at", at)
        earliest = self._start if self._last_request is None else self._last_request
        if asked < earliest and not self._start_can_move:
            raise BadInput(
                f"at is before this session's start or its last turn, {datetime.fromtimestamp(earliest, UTC)}. "
                "Write its turns in order, or give the session an earlier started=."
            )
        return asked

    def _pricing(self, *, is_priced: bool) -> dict[str, Any]:
        if is_priced:
            return {"cost_status": "estimated", "cost_source": "official_docs_snapshot"}
        is_included = self._route["billing_mode"] == "subscription_included"
        return {"cost_status": "included" if is_included else "unknown", "cost_source": "none"}

    def _reach(self, time: float) -> None:
        """Move on the clocks of the builder, of this session, and of the sessions that wait for it."""
        self._builder._latest = max(time, self._builder._latest or time)
        waiting: BuiltSession | None = self
        while waiting:
            waiting._busy_until = max(waiting._busy_until, time)
            waiting = waiting._parent


def _insert_session(connection: Connection, cells: dict[str, Any]) -> None:
    for name in cells.keys() & {"id", "title"}:
        if connection.scalar(select(func.count()).where(_sessions.c[name] == cells[name])):
            raise BadInput(f"Another session has this {name}, and Hermes allows each only once. Choose another.")
    if (prompt := cells.pop("system_prompt", None)) is not None:  # Since schema 25, Hermes stores each prompt once.
        cells["system_prompt_hash"] = digest = hashlib.sha256(prompt.encode()).hexdigest()
        connection.execute(insert(_prompts).values(hash=digest, prompt=prompt).on_conflict_do_nothing())
    connection.execute(_sessions.insert(), {"created_source": cells["source"]} | cells)


def _turn_rows(request: str, reply: str, calls: list[Call]) -> list[dict[str, Any]]:
    """The request; if there are calls, one row that makes them all and one for each result; and the reply."""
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
    """Hermes keeps one row for each session and route. It adds up ``spend`` there, and overwrites ``latest``."""
    new = insert(_usage).values(key | spend | latest | {"first_seen": first_seen})
    sums = {name: _usage.c[name] + value for name, value in spend.items()}
    connection.execute(new.on_conflict_do_update(index_elements=list(_usage.primary_key), set_=sums | latest))
