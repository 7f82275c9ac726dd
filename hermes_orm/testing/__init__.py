"""Helpers for your own tests. None of them needs Hermes.

- ``Builder`` writes sessions and turns into a new database. It is in ``builder``; ``builder_input`` checks its
  arguments.
- ``empty_database`` and ``fixture``, in ``new_files``, create a database of an older schema, or from SQL text.
- ``assert_no_drift`` fails a test if Hermes' schema has a breaking change.
"""

from __future__ import annotations

from ..database import HermesDB
from ..drift import check_drift
from ..profiles import StrPath
from ..statements.needs import Statements
from .builder import Builder
from .new_files import empty_database, fixture

__all__ = ["Builder", "assert_no_drift", "empty_database", "fixture"]


def assert_no_drift(
    source: StrPath | HermesDB, baseline: StrPath | None = None, *, statements: Statements | None = None
) -> None:
    """Fail if ``check_drift`` finds a breaking change, and list those changes."""
    __tracebackhide__ = True
    report = check_drift(source, baseline, statements=statements)
    if not report.ok:
        lines = (f"\n  {change.message}" for change in report.changes if change.severity == "breaking")
        raise AssertionError(f"Hermes' schema has breaking changes:{''.join(lines)}")
