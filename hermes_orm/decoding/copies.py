"""Finding the rows that Hermes wrote again when it compacted or branched. docs/counting.md gives the rules."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from .lineage import Key, Lineage
from .rows import Row

_BATCH_SECONDS = 1.0  # Compaction writes its rows at once; a real reply takes longer.
_MOST_SKIPPED = 3


class Repeat(NamedTuple):
    """``original`` is the row that counts. An ``opening`` is the first of its copies in a branch."""

    original: int
    opening: bool


def find_repeats(family: Iterable[tuple[Key, Lineage, list[Row]]]) -> dict[int, Repeat]:
    """Find the copies among sessions that compression and branching link, given parents first and rows in order."""
    groups = _Groups()
    contexts: dict[Key, list[list[Row]]] = {}
    for key, lineage, rows in family:
        groups.add(rows, lineage.conversation)
        earlier = contexts.get(lineage.parent, []) if lineage.parent is not None else []
        source = _context_before(earlier, rows[0].id) if rows and earlier else []
        contexts[key] = _align(rows, source, lineage.kind, groups) if rows else earlier
    return groups.repeats()


class _Groups:
    """Sets of rows that are one message."""

    def __init__(self) -> None:
        self._sessions: list[tuple[list[Row], Key]] = []
        self._first: dict[Row, Row] = {}
        self._by_identity: dict[Hashable, Row] = {}
        self._by_time: dict[float, Row] = {}

    def add(self, rows: list[Row], conversation: Key) -> None:
        self._sessions.append((rows, conversation))
        for row in rows:
            if row.uid:
                self._identify(row, row.uid)
            # An identity holds the time, so a row whose time no other has need not be read.
            if row.dated and (earliest := self._by_time.setdefault(row.time, row)) is not row:
                self._by_identity.setdefault(earliest.body.identity, earliest)
                self._identify(row, row.body.identity)

    def _identify(self, row: Row, identity: Hashable) -> None:
        if (known := self._by_identity.setdefault(identity, row)) is not row:
            self.join([(row, known)])

    def join(self, pairs: Iterable[tuple[Row, Row]]) -> None:
        for copy, source in pairs:
            if (first := self._first.get(source, source)) is not copy:
                self._first.setdefault(copy, first)

    def repeats(self) -> dict[int, Repeat]:
        members: dict[Row, list[tuple[Row, Key]]] = {first: [] for first in self._first.values()}
        for rows, conversation in self._sessions if members else ():
            for row in rows:
                if (first := self._first.get(row, row)) in members:
                    members[first].append((row, conversation))
        found = {}
        for group in filter(None, members.values()):
            # The earliest row counts, unless history hides it: late builds retire an original for its copy.
            (original, home), *others = sorted(group, key=lambda member: member[0].undone)
            seen = {home}
            for row, conversation in others:
                found[row.id] = Repeat(original.id, conversation not in seen)
                seen.add(conversation)
        return found


def _context_before(contexts: list[list[Row]], first_id: int) -> list[Row]:
    """The parent's context when its child began. A rewritten parent has only later ids, and is taken whole."""
    context = next((rows for rows in reversed(contexts) if rows and rows[0].id < first_id), None)
    return contexts[-1] if context is None else [row for row in context if row.id < first_id]


def _align(rows: list[Row], source: list[Row], kind: str, groups: _Groups) -> list[list[Row]]:
    """Join one session's copies to their sources, and split its rows into the contexts that it has had."""
    start = settled = 0  # Where the current context begins, and how far its rows are known to be copies.
    if kind == "branch":
        groups.join(pairs := _head(rows, source))
        settled = len(pairs)
    opening = kind == "compression"
    contexts = []
    last_compacted = max((i for i, row in enumerate(rows) if not row.live and not row.undone), default=-1)
    for index in _boundaries(rows, last_compacted):
        if index < settled:
            continue
        if opening and not 0 <= last_compacted < index:
            begins = 0
        elif last_compacted >= start:
            begins = _head_start(rows, start, settled, index, last_compacted)
            source = rows[start:begins]
            contexts.append(source)
        else:
            continue  # What it summarises was deleted, so these rows are the only ones left.
        opening = False
        old = [row for row in source if not row.undone]
        marked = rows[index].summary
        head = _head(rows[begins : index if marked else len(rows)], old)
        after = index + rows[index].body.bare if marked else begins + len(head)
        taken = old.index(head[-1][1]) + 1 if head else 0
        tail = _tail(rows[after : after + len(old) + _MOST_SKIPPED], old[taken:], rows[index].time)
        groups.join(head + tail)
        start, settled = begins, max(index + 1, after + len(tail))
    return [*contexts, rows[start:]]


def _boundaries(rows: Sequence[Row], last_compacted: int) -> list[int]:
    """Where compactions show: at each new summary and, if the live rows have none, at the first of those."""
    found, seen = [], set()
    for index, row in [(index, row) for index, row in enumerate(rows) if row.summary]:
        # A kept head can hold the summary before, but then the new one follows it at once.
        carried = (row.body.text in seen and row.body.bare) and any(
            later.summary and abs(later.time - row.time) < _BATCH_SECONDS for later in rows[index + 1 : index + 5]
        )
        if not carried:
            found.append(index)
            seen.add(row.body.text)
    if 0 <= last_compacted < len(rows) - 1 and not (found and found[-1] > last_compacted):
        found += [index for index in range(last_compacted + 1, len(rows)) if rows[index].live][:1]
    return found


def _head_start(rows: Sequence[Row], start: int, settled: int, summary: int, last_compacted: int) -> int:
    """Where the context that holds ``summary`` begins. The flags show that only for the last compaction."""
    if last_compacted < summary:
        later = range(last_compacted + 1, summary)
        return next((i for i in later if rows[i].live or rows[i].repeats(rows[start])), summary)
    kept = [i for i in range(start, summary) if not rows[i].undone]
    context = [rows[i] for i in kept]
    lengths = (n for n in range(len(kept) // 2, 0, -1) if kept[-n] >= settled)
    return next((kept[-n] for n in lengths if _overlaps(context, context, n)), summary)


def _overlaps(new: Sequence[Row], old: Sequence[Row], length: int) -> bool:
    """Whether the first ``length`` rows of ``new`` repeat the last of ``old``."""
    return all(new[i].repeats(old[i - length]) for i in range(length))


def _head(new: Iterable[Row], old: Sequence[Row]) -> list[tuple[Row, Row]]:
    """Pair rows from the start until one differs. A copy may leave out undone rows and tool traffic."""
    pairs, sources = [], iter(old)
    for row in new:
        source = next((s for s in sources if row.repeats(s) or not _may_be_left_out(s)), None)
        if source is None or not row.repeats(source):
            break
        pairs.append((row, source))
    return pairs


def _may_be_left_out(row: Row) -> bool:
    return row.undone or row.role == "tool" or bool(row.body.calls and not row.body.text)


def _tail(new: Sequence[Row], old: Sequence[Row], written: float) -> list[tuple[Row, Row]]:
    """Pair the rows after a summary with the end of the context before it.

    People repeat themselves, so several lengths can fit. Take the longest that was written with the summary,
    or else the shortest.
    """
    batch = next((i for i, row in enumerate(new) if row.time >= written + _BATCH_SECONDS), len(new))
    most = min(len(new), len(old))
    for length in (*range(min(batch, most), 0, -1), *range(batch + 1, most + 1)):
        if _overlaps(new, old, length):
            return list(zip(new, old[-length:], strict=False))
    return _tail_with_gaps(new[:batch], old)


def _tail_with_gaps(new: Sequence[Row], old: Sequence[Row]) -> list[tuple[Row, Row]]:
    """Compaction can drop a stray result or add a stub. Walk back from the old context's end, past such rows."""
    pairs: list[tuple[Row, Row]] = []
    end = len(old)
    for row in reversed(new):
        reach = _MOST_SKIPPED + 1 if pairs else 1
        match = next((i for i in range(end - 1, max(end - reach, 0) - 1, -1) if row.repeats(old[i])), None)
        if match is not None:
            pairs.append((row, old[match]))
            end = match
    return pairs if len(pairs) > 1 and 2 * len(pairs) > len(new) else []
