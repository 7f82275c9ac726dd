"""``export``, ``backup`` and ``sync``."""

from __future__ import annotations

import socket
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
from sqlalchemy import Select, select

from .. import engine, exporting, queries, warehouse
from ..database import HermesDB
from ..errors import BadInput
from ..interop.files import write_file
from ..interop.transcripts import transcripts
from ..interop.warehouse.target import url_of
from ..models import HermesSession, Message, ToolCall, Usage
from ..models.usage import usage_table
from ..profiles import DATABASE, absolute, find_profiles, refuse_hermes_file
from .options import Source, command
from .output import counted, one_line, print_json, print_rows
from .progress import showing_progress


def _usage() -> Select[*tuple[Any, ...]]:
    figures = (getattr(Usage, name) for name in usage_table.columns.keys() if name != "id")  # noqa: SIM118
    about = (getattr(HermesSession, name) for name in ("source", "started", "conversation_id", "owner_id", "cron_job"))
    return select(*figures, *about).outerjoin(Usage.session).order_by(Usage.session_id, Usage.id)


def _messages() -> Select[*tuple[Any, ...]]:
    names = ("id", "session_id", "role", "sent", "text", "tool_calls", "tool_call_id", "tool_name")
    return queries.history().with_only_columns(*(getattr(Message, name) for name in names))


_EXPORTS: dict[str, Any] = {
    "conversations": queries.conversations,
    "usage": _usage,
    "tool-calls": lambda: select(ToolCall),
    "messages": _messages,
}


def print_written(rows: int, file: Path, as_json: bool) -> None:
    if as_json:
        print_json({"path": absolute(file), "rows": rows})
    else:
        click.echo(f"Wrote {counted(rows, 'row')} to {one_line(file)}.")


@command
@click.argument("what", type=click.Choice([*_EXPORTS, "transcripts"]), metavar="WHAT")
@click.argument("file", type=Path)
def export(source: Source, what: str, file: Path, as_json: bool) -> None:
    """Write conversations, usage, tool-calls, messages or transcripts to FILE.

    Its ending chooses the format: .csv, .json, .jsonl, .parquet or .xlsx. Transcripts go to .jsonl, one
    conversation to a line.
    """
    if what == "transcripts" and file.suffix.lower() not in (".jsonl", ".ndjson", ".json"):
        raise BadInput(f"Transcripts are JSON Lines, which {file.name} is not. End the name with .jsonl.")
    with source.open() as db:
        if what == "transcripts":
            refuse_hermes_file(absolute(file), db.path)
            with db.engine.connect() as connection:
                rows = write_file(transcripts(connection), absolute(file))
        else:
            rows = exporting.export(db, _EXPORTS[what](), file)
    print_written(rows, file, as_json)


@command
@click.argument("file", type=Path)
def backup(source: Source, file: Path, as_json: bool) -> None:
    """Write a verified copy to a new FILE, from which Hermes can be restored."""
    with showing_progress():
        written = engine.backup(file, source.path, profile=source.profile, timeout=source.timeout)
    size = written.stat().st_size
    if as_json:
        print_json({"path": written, "bytes": size})
    else:
        click.echo(f"Wrote {size / 1e6:,.1f} MB to {one_line(file)}.")


@command
@click.argument("url")
@click.option("--host", metavar="NAME", help="Each origin is NAME/PROFILE. By default, this machine's name.")
@click.option("--content", is_flag=True, help="Also send message text, titles, arguments and results.")
@click.option("--mirror", is_flag=True, help="Remove the sessions that Hermes no longer has.")
def sync(source: Source, url: str, host: str | None, content: bool, mirror: bool, as_json: bool) -> None:
    """Bring the PostgreSQL or SQLite warehouse at URL up to date with every profile, or the one named."""
    target = url_of(url)
    results: list[dict[str, Any]] = []

    def send(db: HermesDB) -> None:
        is_ours = source.demo or db.path.resolve() in (file.resolve() for file in find_profiles().values())
        is_profile = is_ours or (host and db.path.name == DATABASE)  # Any other file would pass for "default" too.
        origin = (host or socket.gethostname()) + (f"/{db.name}" if is_profile else f":{db.path.resolve()}")
        result = warehouse.sync(db, target, origin=origin, content=content, mirror=mirror)
        results.append({"origin": origin, **asdict(result)})

    source.each(send)
    if as_json:
        print_json(results)
    elif results:
        print_rows(list(results[0]), (list(result.values()) for result in results))
