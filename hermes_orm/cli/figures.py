"""The figures of a report, added up over profiles."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from sqlalchemy import bindparam, select

from ..database import HermesDB
from ..dialect import store_of
from ..queries._call_counts import call_counts
from ..queries._conversations import title_of
from ..queries._period import Period
from ..queries._strays import spend_strays
from .spend import Grouping, Key, Ledger, Spend

TOP = 10
TIMES = ("day", "month")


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
        store = store_of(db.engine)
        # Two threads that run Python slow each other down. So the copies are found while SQLite reads the replies,
        # and the spend is shared and added up while SQLite counts the calls.
        with db.engine.connect() as connection, ThreadPoolExecutor(1) as thread:
            spent = thread.submit(self._spend, db)
            store.facts.repeats()
            tools = call_counts(connection, self.period)
            strays, tables, top = spent.result()
        self.tools.update(tools)
        self.strays += strays
        self.profiles.append(db.name)
        if store.lost:
            self.drifted.append(db.name)
        self.conversations = heapq.nlargest(TOP, self.conversations + top, key=lambda found: found.spend.rank())
        for grouping, table in tables.items():
            for key, spend in table.items():
                self._tables[grouping][key] += spend

    def _spend(self, db: HermesDB) -> tuple[int, dict[Grouping, dict[Key, Spend]], list[Conversation]]:
        with db.engine.connect() as connection:
            strays = spend_strays(connection)
            ledger = Ledger(connection, db.name, self._dimensions, self.period)
            title = select(title_of(bindparam("id")))
            top = [
                Conversation(db.name, key, connection.scalar(title, {"id": key}), spend)
                for key, spend in ledger.dearest_conversations(TOP).items()
            ]
        return strays, {grouping: ledger.by(grouping) for grouping in self._tables}, top
