"""The errors that this library raises. Each gives a cause and a remedy, and none shows conversation content."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path


class HermesError(Exception):
    """The base class of this library's errors."""


class ErrNotHermes(HermesError):
    """The file is not a Hermes database. ``missing`` lists the tables and columns that it lacks."""

    def __init__(self, path: Path, missing: Sequence[str]) -> None:
        super().__init__(path, missing)  # Pickle rebuilds an error from the arguments that are passed here.
        self.path, self.missing = path, tuple(missing)

    def __str__(self) -> str:
        remedy = "Point to the state.db in a Hermes home."
        if "table sessions" in self.missing:
            remedy += " If this is an archive, give sqlite:///PATH to --warehouse (in Python, warehouse=)."
        return f"{self.path} is not a Hermes database: it is missing {', '.join(self.missing)}. {remedy}"


class ErrBusy(HermesError):
    """The database kept changing while it was copied."""

    def __init__(self, path: Path, seconds: float) -> None:
        super().__init__(path, seconds)
        self.path, self.seconds = path, seconds

    def __str__(self) -> str:
        return (
            f"{self.path} kept changing for {self.seconds:g} s while it was copied. "
            "Try again when Hermes is idle, or pass a longer timeout."
        )


class ErrCorrupt(HermesError):
    """The file is damaged. ``detail`` says where."""

    def __init__(self, path: Path, detail: str) -> None:
        super().__init__(path, detail)
        self.path, self.detail = path, detail

    def __str__(self) -> str:
        return (
            f"{self.path} is damaged ({self.detail}). Restore it from a backup, or salvage it with "
            "`hermes sessions recover --source FILE --output NEW`, if your version of Hermes has that command."
        )


class ErrReadOnly(HermesError):
    """Something tried to write to the read-only database.

    This does not derive from ``SQLAlchemyError``, because pandas would wrap such an error in one of its own.
    """

    def __str__(self) -> str:
        return (
            "Hermes' history is read-only here, so nothing was written. "
            "Write to a database of your own, or join your data to a snapshot with HermesDB.bring()."
        )


class BadInput(HermesError, ValueError):
    """An argument, or a file other than the database, cannot be used."""


class MissingExtra(HermesError, ImportError):
    """An optional dependency is not installed. ``purpose`` says what needed it, and ``extra`` is pip's name for it."""

    def __init__(self, purpose: str, extra: str) -> None:
        super().__init__(purpose, extra)
        self.purpose, self.extra = purpose, extra

    def __str__(self) -> str:
        return f'{self.purpose} needs an optional package. Run: pip install "hermes-agent-orm[{self.extra}]"'
