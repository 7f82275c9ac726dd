"""The figures of a report, added up over profiles."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from operator import add, itemgetter
from typing import Any, Self

from sqlalchemy import Connection, bindparam, select

from ..database import HermesDB
from ..dialect import store_of
from ..models import Usage, usage
from ..models.sql import lineage
from ..queries import usage_by
from ..queries._conversations import title_of
from ..queries._period import Period
from ..queries._strays import spend_strays
from ..queries._tools import calls_in

Grouping = tuple[str, ...]
Key = tuple[Any, ...]

TOP = 10
TIMES = ("day", "month")
COUNTERS = (*usage.COUNTERS, "total_tokens", "unpriced_tokens")


@dataclass(slots=True)
class Spend:
    counters: Sequence[int] = (0,) * len(COUNTERS)
    cost_usd: float | None = None  # None until something with a price is added.

    def __iadd__(self, other: Spend) -> Self:
        self.counters = tuple(map(add, self.counters, other.counters))
        if other.cost_usd is not None:
            self.cost_usd = (self.cost_usd or 0) + other.cost_usd
        return self

    @property
    def total_tokens(self) -> int:
        return self.counters[-2]

    @property
    def unpriced_tokens(self) -> int:
        return self.counters[-1]

    def rank(self) -> tuple[float, int]:
        return self.cost_usd or 0, self.total_tokens

    def as_dict(self) -> dict[str, Any]:
        cost = None if self.cost_usd is None else round(self.cost_usd, 9)
        return dict(zip(COUNTERS, self.counters, strict=True)) | {"cost_usd": cost}


@dataclass
class Conversation:
    profile: str
    id: str
    title: str | None
    spend: Spend


class Figures:
    """``groupings`` are the combinations of dimensions to add up by; ``profile`` is one more dimension."""

    def __init__(self, period: Period, groupings: Iterable[Grouping]) -> None:
        self.period = period
        self.profiles: list[str] = []
        self.conversations: list[Conversation] = []
        self.tools: Counter[str | None] = Counter()
        self.strays = 0
        self.drifted: list[str] = []
        self._tables: dict[Grouping, defaultdict[Key, Spend]] = {g: defaultdict(Spend) for g in ((), *groupings)}
        self._dimensions = sorted({name for grouping in self._tables for name in grouping} - {"profile"})

    @property
    def total(self) -> Spend:
        return self._tables[()][()]

    def table(self, grouping: Grouping) -> list[tuple[Key, Spend]]:
        """The rows of one grouping: in order of time if it has one, and otherwise the dearest first."""
        rows = sorted(self._tables[grouping].items(), key=lambda row: row[1].rank(), reverse=True)
        times = [place for place, name in enumerate(grouping) if name in TIMES]
        return sorted(rows, key=lambda row: [str(row[0][place]) for place in times])

    def add(self, db: HermesDB) -> None:
        """Add one profile, whole or not at all."""
        with db.engine.connect() as connection, ThreadPoolExecutor(1) as thread:
            tools = thread.submit(self._tools, db)  # Python's work mostly, where the spend is SQLite's.
            strays = spend_strays(connection)
            cells, conversations = self._spend(connection)
            title = select(title_of(bindparam("id")))
            top = [
                Conversation(db.name, key, connection.scalar(title, {"id": key}), spend)
                for key, spend in heapq.nlargest(TOP, conversations.items(), key=lambda item: item[1].rank())
            ]
        self.tools.update(tools.result())
        self.strays += strays
        self.profiles.append(db.name)
        if store_of(db.engine).lost:
            self.drifted.append(db.name)
        self.conversations = heapq.nlargest(TOP, self.conversations + top, key=lambda found: found.spend.rank())
        for values, spend in cells.items():
            named = dict(zip(self._dimensions, values, strict=True), profile=db.name)
            for grouping, table in self._tables.items():
                table[tuple(named[name] for name in grouping)] += spend

    def _tools(self, db: HermesDB) -> dict[str | None, int]:
        with db.engine.connect() as connection:
            return {row.name: row.calls for row in connection.execute(calls_in(self.period))}

    def _spend(self, connection: Connection) -> tuple[dict[Key, Spend], dict[str, Spend]]:
        """Spend by all the dimensions at once, and by conversation. One query, as sharing among days is dear."""
        conversation = lineage("conversation_id", Usage.session_id).label("conversation")
        period, width = self.period, len(self._dimensions)
        result = connection.execute(
            usage_by(*self._dimensions, conversation, since=period.since, until=period.until, tz=period.zone)
        )
        counters = itemgetter(*map(list(result.keys()).index, COUNTERS))
        cells: defaultdict[Key, Spend] = defaultdict(Spend)
        conversations: defaultdict[str, Spend] = defaultdict(Spend)
        for row in result:
            spend = Spend(counters(row), row.cost_usd)
            cells[tuple(row[:width])] += spend
            conversations[row[width]] += spend
        return cells, conversations
