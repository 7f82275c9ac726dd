"""How much text a sync stores of a session that several origins may have sent."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Table

from ..choices import Choices
from ..stored_rows import Cells, only
from .columns import columns_with_words, redacted, without_text


@dataclass(frozen=True)
class TextPolicy:
    """A session keeps its text while any origin that sent it has ``content``, and is redacted if any redacts."""

    sends: bool  # The origin that is syncing has ``content``.
    keeps: bool  # At least one origin of the session has ``content``.
    redacts: bool

    @classmethod
    def of(cls, own: Choices, others: Sequence[Choices]) -> TextPolicy:
        every = own, *others
        return cls(own.content, any(it.content for it in every), any(it.redact for it in every))

    def applied(self, table: Table, found: Cells, stored: Cells | None = None) -> Cells:
        """Return the row to store, given the row ``found`` in the file and the one that is ``stored`` already.

        An origin without ``content`` sends no text, but leaves in place the text that another origin keeps.
        """
        if self.sends:
            return redacted(table, found) if self.redacts else found
        rest = without_text(table, found)
        return rest | only(stored, columns_with_words(table)) if stored and self.keeps else rest
