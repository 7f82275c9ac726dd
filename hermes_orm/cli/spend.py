"""One profile's spend, read once and added up in any way."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import add
from typing import Any, Self, TypeVar

from sqlalchemy import Connection

from ..decoding.cells import as_text
from ..dialect import store_of
from ..models import Usage, usage
from ..models.sql import blob
from ..queries import usage_by
from ..queries._period import Period

T = TypeVar("T")
Grouping = tuple[str, ...]
Key = tuple[Any, ...]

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


class Ledger:
    """Spend by session and by all of ``dimensions`` at once. It is one query, as sharing among days is dear."""

    def __init__(self, connection: Connection, profile: str, dimensions: Iterable[str], period: Period) -> None:
        session = blob(Usage.session_id).label("session")
        result = connection.execute(
            usage_by(*dimensions, session, since=period.since, until=period.until, tz=period.zone)
        )
        names, rows = result.keys(), result.all()
        self._columns: defaultdict[str, Sequence[Any]] = defaultdict(tuple, profile=[profile] * len(rows))
        self._columns.update(zip(names, zip(*rows, strict=True), strict=False))
        self._facts = store_of(connection.engine).facts

    def by(self, grouping: Grouping) -> dict[Key, Spend]:
        rows = zip(self._columns["profile"], *(self._columns[name] for name in grouping), strict=True)
        return {key[1:]: self._sum(places) for key, places in _places(rows).items()}

    def dearest_conversations(self, count: int) -> dict[Any, Spend]:
        costs, tokens = [cost or 0 for cost in self._columns["cost_usd"]], self._columns["total_tokens"]
        found = _places(key and self._facts.lineage(key).conversation for key in self._columns["session"])

        def rank(key: bytes | None) -> tuple[float, int]:
            return sum(map(costs.__getitem__, found[key])), sum(map(tokens.__getitem__, found[key]))

        return {as_text(key): self._sum(found[key]) for key in heapq.nlargest(count, found, key=rank)}

    def _sum(self, places: Sequence[int]) -> Spend:
        counters = [sum(map(self._columns[name].__getitem__, places)) for name in COUNTERS]
        costs = [cost for cost in map(self._columns["cost_usd"].__getitem__, places) if cost is not None]
        return Spend(counters, sum(costs) if costs else None)


def _places(keys: Iterable[T]) -> dict[T, list[int]]:
    found = defaultdict(list)
    for place, key in enumerate(keys):
        found[key].append(place)
    return found
