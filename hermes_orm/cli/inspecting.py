"""``info`` and ``query``."""

from __future__ import annotations

import sys
from itertools import islice
from pathlib import Path

import click
from sqlalchemy import func, select

from ..exporting import export
from ..interop.row_stream import streamed
from ..interop.text_files import dump_json
from ..models import Base, HermesSession, Message
from ..queries.message_lists import unknown_kinds
from .chosen import Chosen
from .output import local_time, note, one_line, print_json
from .tables import print_fields, print_rows
from .writing import print_written

_MOST_ROWS = 1000
_MOST_STRAYS = 20


def info(chosen: Chosen, as_json: bool) -> None:
    with chosen.open() as db, db.orm() as orm:
        rows = {
            name: orm.scalar(select(func.count()).select_from(table)) if name in db.reflected.tables else None
            for name, table in sorted(Base.metadata.tables.items())
        }
        first, last = orm.execute(select(func.min(HermesSession.started), func.max(HermesSession.last_active))).one()
        orphans = orm.scalar(select(func.count()).select_from(Message).where(~Message.session.has()))
        unknown = unknown_kinds(orm.connection())
        strays = db.strays()
    path = "(built-in example)" if chosen.demo else db.path
    if as_json:
        facts = {"path": path, "profile": db.name, "version": db.version, "rows": rows, "orphans": orphans}
        found = {"first_activity": first, "last_activity": last, "strays": [stray._asdict() for stray in strays]}
        print_json({**facts, **found, "unknown_kinds": unknown})
        return
    print_fields(
        [
            ("Path", one_line(path)),
            ("Profile", one_line(db.name)),
            ("Schema version", str(db.version or "not recorded")),
            *((f"Rows in {name}", "no such table" if count is None else f"{count:,}") for name, count in rows.items()),
            ("First activity", local_time(first)),
            ("Last activity", local_time(last)),
            ("Messages without a session", f"{orphans:,}"),
            *((f"Rows of unknown {one_line(kind)}", f"{count:,}") for kind, count in unknown.items()),
            ("Strays (unreadable rows)", f"{len(strays):,}"),
        ]
    )
    for stray in strays[:_MOST_STRAYS]:
        click.echo(f"  {stray.table} {one_line(stray.key)}: {stray.reason}")
    if len(strays) > _MOST_STRAYS:
        click.echo("  --json lists the rest.")


def query(chosen: Chosen, sql: str, output: Path | None, redact: bool, as_json: bool) -> None:
    with chosen.read() as db:
        if output:
            print_written(export(db, sql, output, redact=redact), output, as_json)
        else:
            with db.engine.connect() as connection, streamed(connection, sql) as found:
                rows = found.redacted() if redact else found
                if as_json:
                    dump_json(rows, sys.stdout)
                    return
                stream = iter(rows)
                print_rows(rows.names, islice(stream, _MOST_ROWS))
                if next(stream, None) is not None:
                    note(f"These are only the first {_MOST_ROWS:,} rows. Use --json or --output for all.")
