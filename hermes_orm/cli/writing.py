"""``export`` and ``backup``."""

from __future__ import annotations

from pathlib import Path

import click

from .. import backups, exporting
from ..errors import BadInput
from ..interop.atomic import replacing
from ..interop.formats import write_file
from ..interop.markdown import write_markdown
from ..interop.transcripts import transcripts
from ..profiles import absolute
from ..queries.listings import ExportQueries
from ..queries.period import Period
from ..rules.unix_times import to_local
from .chosen import Chosen
from .output import counted, one_line, print_json
from .progress import showing_progress
from .search_and_show import find_session

_MARKDOWN = (".md", ".markdown")


def print_written(rows: int, file: Path, as_json: bool, noun: str = "row") -> None:
    if as_json:
        print_json({"path": absolute(file), "rows": rows})
    else:
        click.echo(f"Wrote {counted(rows, noun)} to {one_line(file)}.")


def export(
    chosen: Chosen,
    what: str,
    file: Path,
    period: Period,
    session: str | None,
    whole_conversations: bool,
    redact: bool,
    as_json: bool,
) -> None:
    is_markdown = file.suffix.lower() in _MARKDOWN
    if what == "transcripts" and not is_markdown and file.suffix.lower() not in (".jsonl", ".ndjson", ".json"):
        raise BadInput(
            f"Transcripts are JSON Lines or Markdown, which {file.name} is not. End the name with .jsonl or .md."
        )
    if whole_conversations and what != "transcripts":
        raise BadInput(f"--whole-conversations is for transcripts. Leave it out to export {what}.")
    with chosen.read() as db, db.engine.connect() as connection:
        key = None if session is None else find_session(connection, session)
        listings = ExportQueries(period, key)
        if what != "transcripts":
            print_written(
                exporting.export(db, getattr(listings, what.replace("-", "_"))(), file, redact=redact), file, as_json
            )
            return
        target = exporting.safe_target(db, file)
        cut_to = Period(None, None, period.zone) if whole_conversations else period
        rows = transcripts(connection, listings.conversations(), cut_to, for_reading=is_markdown)
        rows = rows.redacted() if redact else rows
        if is_markdown:
            local = (it | {"started": it["started"] and to_local(it["started"], period.zone)} for it in rows.records())
            with replacing(target) as draft:
                count = write_markdown(local, draft)
        else:
            count = write_file(rows, target)
    print_written(count, file, as_json, "conversation" if is_markdown else "row")


def backup(chosen: Chosen, file: Path, as_json: bool) -> None:
    with showing_progress():
        written = backups.backup(file, chosen.path, profile=chosen.profile, timeout=chosen.timeout)
    size = written.stat().st_size
    if as_json:
        print_json({"path": written, "bytes": size})
    else:
        click.echo(f"Wrote {size / 1e6:,.1f} MB to {one_line(file)}.")
