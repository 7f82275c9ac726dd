"""Writes and reads a baseline: a schema as JSON, for users to commit. It holds no content, path or time."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from ..errors import BadInput
from ..rules.admissions import TABLES_WITHOUT_MODELS
from .identify import missing_identifying_columns
from .shape import AFFINITIES, Shape, TableShape, is_ignored

FORMAT = 1
MAX_BYTES = 10_000_000


def to_json(shape: Shape) -> str:
    listed = shape.tables | shape.further_in_use
    tables = {name: {"columns": t.columns, "primary_key": t.primary_key} for name, t in listed.items()}
    document = {"format_version": FORMAT, "schema_version": shape.version, "tables": tables}
    return json.dumps(document, indent=2, sort_keys=True)


def read(path: Path) -> Shape:
    def refused(cause: str, remedy: str = "Write it with `hermes-orm schema --json`.") -> BadInput:
        return BadInput(f"The baseline {path} {cause}. {remedy}")

    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise FileNotFoundError(str(refused("does not exist"))) from None
    except OSError as error:
        raise refused(f"cannot be read: {error.strerror}", "Give the path of a JSON file.") from error
    if len(data) > MAX_BYTES:
        raise refused(f"is larger than the limit of {MAX_BYTES // 10**6} MB")
    try:
        document = json.loads(data)
    except json.JSONDecodeError as error:
        raise refused(f"is not valid JSON: {error}") from error
    except (ValueError, RecursionError) as error:
        raise refused("is not readable JSON text") from error
    format_version = document.get("format_version") if isinstance(document, dict) else None
    if type(format_version) is int and format_version > FORMAT:
        raise refused(
            f"has format {format_version}, and this release reads up to {FORMAT}", "Upgrade hermes-agent-orm."
        )
    if problem := _first_malformed_part(document) if format_version == FORMAT else "format_version":
        raise refused(f"is malformed: {problem} is missing or wrong")
    listed = {name: TableShape(t["columns"], tuple(t["primary_key"])) for name, t in document["tables"].items()}
    # An earlier release may have written a table into the baseline that this release ignores.
    tables = {name: table for name, table in listed.items() if not is_ignored(name)}
    further = {name: table for name, table in listed.items() if name in TABLES_WITHOUT_MODELS}
    return Shape(document["schema_version"], tables, further)


def _first_malformed_part(document: dict[str, Any]) -> str | None:
    """Name the first part of a baseline that is missing or has the wrong type, or return None if it is valid."""
    if not isinstance(document.get("schema_version", ""), int | None):
        return "schema_version"
    tables = document.get("tables")
    if not isinstance(tables, dict):
        return "tables"
    for name, table in tables.items():
        columns, key = (table.get("columns"), table.get("primary_key")) if isinstance(table, dict) else (None, None)
        if not isinstance(columns, dict):
            return f"the columns entry of table {name!r}"
        if unknown_affinity := [column for column, kind in columns.items() if kind not in AFFINITIES]:
            return f"the affinity of {unknown_affinity[0]!r} in the columns entry of table {name!r}"
        if not isinstance(key, list) or not all(isinstance(column, str) for column in key):
            return f"the primary_key of table {name!r}"
    return next(iter(missing_identifying_columns({name: table["columns"] for name, table in tables.items()})), None)
