"""Retired columns: those that Hermes still declares, but no longer fills.

A schema cannot show that a column is retired, so this list comes from reading Hermes' source.
"""

from __future__ import annotations

from typing import NamedTuple


class Retired(NamedTuple):
    table: str
    name: str
    # The first schema version at which no release of Hermes fills the column.
    version: int
    advice: str
    successor: tuple[str, str] | None = None  # The table and the column that now hold the value.


_RETIRED = (
    # Hermes' upgrade to schema 25 empties this column (``_dedupe_legacy_system_prompts``), and new rows have NULL.
    Retired(
        "sessions",
        "system_prompt",
        25,
        "Use HermesSession.prompt or, in SQL, join system_prompts on system_prompt_hash.",
        ("system_prompts", "prompt"),
    ),
    # Only the gateway's idle and daily timers set this column, and Hermes removed them during schema 30.
    Retired(
        "sessions",
        "expiry_finalized",
        31,
        "Sessions no longer expire. Use HermesSession.end_reason to see why one ended.",
    ),
)


def retired_at(version: int | None) -> list[Retired]:
    return [column for column in _RETIRED if version is not None and version >= column.version]
