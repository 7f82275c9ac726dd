"""Makes a statement's error name its real cause, and keeps the values of cells out of its message."""

from __future__ import annotations

import re
import signal
import sqlite3
from typing import TYPE_CHECKING

from ..errors import ErrCorrupt, ErrReadOnly, HermesError
from ..facts.sqlite_files import MAX_CELL_BYTES, closed
from ..snapshot.space import no_space
from ..snapshot.verify import error_code, is_damage, is_full_disk

if TYPE_CHECKING:
    from .snapshot import Snapshot

# The errors in which SQLite quotes a value, which can come from any cell.
_QUOTING = re.compile(
    "(JSON path error near|bad JSON path:|syntax error near|no such column:|unknown special query:|expected integer, "
    "got|malformed MATCH expression:|rank function:|no such function:|unable to open database:|unknown database)(.*)",
    re.DOTALL,
)


def explain(error: BaseException, snapshot: Snapshot, statement: str = "") -> BaseException:
    """Return an error of ours that names the cause. Where SQLite's own error is clear enough, return that."""
    code = error_code(error)
    if isinstance(error, KeyboardInterrupt) and snapshot.folder.removed and not error.__traceback__:
        # A signal handler called remove_copies() and exited, but sqlite3 discarded its SystemExit. So exit again.
        return SystemExit(128 + signal.SIGTERM)
    if code == sqlite3.SQLITE_READONLY or (code and str(error).endswith(("it is a view", "may not be modified"))):
        return ErrReadOnly()
    if is_damage(error):
        return ErrCorrupt(snapshot.source, f"its search index: {error}" if "messages_fts" in statement else str(error))
    if code == sqlite3.SQLITE_TOOBIG:
        return HermesError(
            f"A value in {snapshot.source} is larger than the limit of {MAX_CELL_BYTES // 10**6} MB. "
            "Leave that column or that row out of the query."
        )
    if is_full_disk(error):
        return no_space(snapshot.source, snapshot.folder.path.parent)
    if isinstance(error, sqlite3.Error | OSError) and not snapshot.file.exists():
        return closed(snapshot.source)  # This is how a forked child finds out that its parent has closed the snapshot.
    return error


def hide_values(error: BaseException, statement: str) -> None:
    """Remove a quoted value from a database's error, since it may be private. A value from the statement stays."""
    text = str(error.args[0]) if error.args else ""
    if str(getattr(getattr(error, "orig", error), "sqlstate", "")).startswith("22"):  # PostgreSQL's errors about data.
        quoted = re.search(r'()(["\n].*)', text, re.DOTALL)
    else:
        quoted = _QUOTING.search(text)
    if quoted and not all(word in statement for word in re.findall(r"\w+", quoted[2])):
        error.args = (f"{text[: quoted.start(2)].rstrip()} [a value, which is not shown]",)
