"""The SQL functions behind derived attributes. They take text as BLOBs, because it can be invalid UTF-8."""

from __future__ import annotations

import json
import threading
import unicodedata
import uuid
from collections.abc import Callable
from datetime import datetime, tzinfo
from functools import lru_cache
from operator import attrgetter
from typing import Any

from ..decoding import calls, cells, content, spend, times
from ..errors import BadInput
from . import facts as reads
from .facts import Facts

_LINEAGE_FIELDS = {
    "hermes_lineage_kind": "kind",
    "hermes_conversation_id": "conversation",
    "hermes_task_root_id": "task_root",
    "hermes_owner_id": "owner",
    "hermes_cron_job": "cron_job",
    "hermes_depth": "depth",
}
# The statements that a function runs by itself, beyond reading its arguments.
READS = {
    **dict.fromkeys(_LINEAGE_FIELDS, reads.LINEAGE_READS),
    **dict.fromkeys(("hermes_is_copy", "hermes_copy_rows", "hermes_is_opening"), reads.COPY_READS),
    "hermes_result_row": reads.RESULT_READS,
    "hermes_task_cost": reads.COST_READS,
}

_zones: dict[str, tzinfo] = {}
_failure = threading.local()


def zone_key(zone: tzinfo | None) -> str | None:
    """Name a time zone for ``hermes_day``. None is the local one."""
    if zone is None:
        return None
    _zones[repr(zone)] = zone
    return repr(zone)


def folded(text: str) -> str:
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text.casefold())


def functions(facts: Facts) -> dict[str, Callable[..., Any]]:
    """Return the functions for one snapshot, by name."""
    # A query asks for several fields of each call of one row, and for the same terms on every row.
    calls_of, terms_of = lru_cache(maxsize=2)(calls.calls), lru_cache(maxsize=8)(json.loads)
    spelt = lru_cache(maxsize=4096)(cells.to_json)

    def lineage(field: str) -> Callable[[bytes | None], object]:
        read = attrgetter(field)
        return lambda key: None if key is None else read(facts.lineage(key))

    def holds(cell: bytes | None, terms: str) -> bool:
        text = folded(content.plain_text(cell) or "")
        return all(term in text for term in terms_of(terms))

    return {
        **{name: lineage(field) for name, field in _LINEAGE_FIELDS.items()},
        "hermes_task_cost": lambda key: facts.task_costs().get(key),
        "hermes_is_copy": lambda identifier: identifier in facts.repeats()[0],
        "hermes_copy_rows": lambda: cells.to_json(list(facts.repeats()[1])),
        "hermes_is_opening": lambda identifier: facts.repeats()[0].get(identifier, False),
        "hermes_result_row": facts.result_row,
        "hermes_call_names": lambda cell: spelt(calls.names(cell)),
        "hermes_call_id": lambda cell, position: calls_of(cell)[position].id,
        "hermes_call_arguments": lambda cell, position: calls_of(cell)[position].arguments_text,
        "hermes_failed": calls.failed,
        "hermes_text": content.plain_text,
        "hermes_holds": holds,
        "hermes_is_summary": content.is_summary,
        "hermes_is_model_only": content.is_model_only,
        "hermes_object": lambda cell: None if (found := cells.json_object(cell)) is None else cells.to_json(found),
        "hermes_json_problem": cells.json_problem,
        "hermes_is_utf8": lambda cell: cell is None or cells.decode(cell).encode() == cell,
        "hermes_cost_basis": lambda *figures: spend.cost_basis(*figures[:2], *map(cells.as_text, figures[2:])),
        "hermes_time": times.utc_text,
        "hermes_seconds": times.utc_seconds,
        "hermes_utc": _utc,
        "hermes_day": lambda seconds, zone: times.day_of(seconds, zone and _zones[zone]),
        "hermes_uuid": _uuid,
    }


def _utc(text: str | None) -> str | None:
    try:
        moment = times.to_utc(datetime.fromisoformat(text)) if text else None
    except (TypeError, ValueError):
        raise BadInput("A time was compared with text that is not ISO 8601. Convert that column first.") from None
    return moment.replace(tzinfo=None).isoformat(" ", "microseconds") if moment else None


def _uuid(cell: bytes | None) -> str | None:
    text = cells.as_text(cell)
    try:
        return text and str(uuid.UUID(text))
    except ValueError:
        return text


def remembering_failure(function: Callable[..., Any]) -> Callable[..., Any]:
    """``sqlite3`` replaces whatever a function raises, Ctrl-C included, with one vague error. Keep the real one."""

    def call(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except BaseException as error:
            _failure.error = error
            raise

    return call


def take_failure() -> BaseException | None:
    error: BaseException | None = vars(_failure).pop("error", None)
    return error
