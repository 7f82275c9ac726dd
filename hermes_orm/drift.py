"""Checks whether Hermes' schema has moved away from the models, or from a committed baseline."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import replace

from . import database
from .database import HermesDB
from .engine.backends import backend_of
from .profiles import StrPath, absolute, profile_name
from .schema import baseline as baselines
from .schema.compare import DriftReport, compare
from .schema.relevance import reassess
from .statements.needs import Statements, needs_of, read_statements


def check_drift(
    source: StrPath | HermesDB, baseline: StrPath | None = None, *, statements: Statements | None = None
) -> DriftReport:
    """Compare a database's tables, columns, type affinities and primary keys with the models or with ``baseline``.

    ``baseline`` is the path of a file that ``hermes-orm schema --json`` wrote. If ``source`` was opened with
    ``profile="*"``, the report is that of the first profile with a breaking change, or else of the first profile.

    With ``statements``, a change is breaking only if one of them reads what changed. Each is a ``Select``, SQL text or
    the ``Path`` of a SQL file, and none is run. Give a mapping to choose the names that messages use for them.
    """
    expected = None if baseline is None else baselines.read(absolute(baseline))
    given = None if statements is None else read_statements(statements)
    with nullcontext(source) if isinstance(source, HermesDB) else database.open(source, verify=False, pad=False) as db:
        if given is None:
            parts = backend_of(db.engine).snapshot.parts()
            reports = [compare(part.shape, expected) for part in parts]
        else:
            # Connect before looking at the snapshot, because with max_age, connecting can replace the snapshot.
            with db.engine.connect() as connection:
                parts = backend_of(db.engine).snapshot.parts()
                needs = [(compare(it.shape, expected), needs_of(connection, given, it.shape, expected)) for it in parts]
            reports = [reassess(report, used, has_baseline=expected is not None) for report, used in needs]
    if len(parts) > 1:
        reports = [
            _with_profile_name(profile_name(part.source), report) for part, report in zip(parts, reports, strict=True)
        ]
    return next((report for report in reports if not report.ok), reports[0])


def _with_profile_name(profile: str, report: DriftReport) -> DriftReport:
    return replace(report, changes=[replace(it, message=f"Profile {profile}: {it.message}") for it in report.changes])
