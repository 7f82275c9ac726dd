"""``schema`` and ``drift``."""

from __future__ import annotations

from collections import Counter
from contextlib import AbstractContextManager
from dataclasses import asdict
from pathlib import Path

import click

from ..database import HermesDB
from ..drift import check_drift
from ..engine.dialect import store_of
from ..errors import BadInput
from ..profiles import EVERY
from ..schema.baseline import to_json
from ..schema.compare import SEVERITIES, Change
from .chosen import Chosen
from .output import one_line, print_json
from .tables import print_rows


def schema(chosen: Chosen, as_json: bool) -> None:
    with _as_found(chosen) as db:
        shape = store_of(db.engine).snapshot.shape
    if as_json:
        click.echo(to_json(shape))
        return
    click.echo(f"Schema version {shape.version or 'not recorded'}\n")
    rows = (
        (name, column, affinity, "yes" if column in table.primary_key else "")
        for name, table in sorted(shape.tables.items())
        for column, affinity in table.columns.items()
    )
    print_rows(["table", "column", "affinity", "key"], rows)


def drift(
    chosen: Chosen,
    baseline: Path | None,
    sql: tuple[Path, ...],
    fail_on: list[tuple[str, ...]],
    form: str,
    as_json: bool,
) -> None:
    with _as_found(chosen) as db:
        report = check_drift(db, baseline, statements=sql or None)
    failing = {severity for names in fail_on for severity in names}
    failed = any(change.severity in failing for change in report.changes)
    if as_json or form == "json":
        print_json({"ok": report.ok, **asdict(report)})
    else:
        for change in report.changes:
            click.echo(_annotation(change, failing) if form == "github" else f"{change.severity}: {_message(change)}")
        counts = Counter(change.severity for change in report.changes)
        found = ", ".join(f"{counts[severity]} {severity}" for severity in SEVERITIES if sql or severity != "unused")
        click.echo(f"{'Failed' if failed else 'Passed'}: {found} (schema version {report.version or 'not recorded'}).")
    click.get_current_context().exit(int(failed))


def _as_found(chosen: Chosen) -> AbstractContextManager[HermesDB]:
    """Open the file without padding or verifying it, so that its schema is exactly as Hermes left it."""
    if chosen.profile == EVERY:
        raise BadInput("Each profile has a schema of its own. Give --profile one name at a time.")
    return chosen.open(verify=False, pad=False)


def _message(change: Change) -> str:
    # CI runners take "##[" for the start of a command, anywhere in a line.
    return one_line(change.message).replace("##[", "# #[")


def _annotation(change: Change, failing: set[str]) -> str:
    level = "error" if change.severity in failing else "notice" if change.severity in ("older", "unused") else "warning"
    return f"::{level} title=Hermes schema drift ({change.severity})::{_message(change).replace('%', '%25')}"
