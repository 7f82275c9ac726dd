"""Chooses the SQLAlchemy type of each column that ``bring`` has read. SQLite and PostgreSQL get the same types."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from datetime import timedelta
from decimal import Decimal
from typing import Any

from sqlalchemy import JSON, REAL, BigInteger, Boolean, Column, Date, Enum, LargeBinary, Text, Time, Uuid
from sqlalchemy.types import TypeEngine

from ..engine.brought_keys import BroughtNumber, KeyFitness
from ..errors import BadInput
from ..models.times import Instant, LocalTime, Seconds
from .decimals import ExactDecimal
from .inputs import BroughtSource
from .spool import Spool, ValueKind

MAX_COLUMNS = 900
# Above these limits, a float of 64 bits (or of 32 bits) cannot hold every whole number.
_DOUBLE_EXACT_LIMIT, _SINGLE_EXACT_LIMIT = 2**53, 2**24
_NUMERAL = re.compile(r"\s*[+-]?\d+(\.\d*)?([eE][+-]?\d{1,3})?\s*", re.ASCII)
_PLAIN_NUMERAL = re.compile(r"0|-?[1-9]\d*", re.ASCII)


class _Duration(Seconds):
    cache_ok = True

    def process_result_value(self, value: Any, dialect: Any) -> Any:
        return None if value is None else timedelta(seconds=value)


class _Integer(BroughtNumber, BigInteger):
    pass


class _Float(BroughtNumber, REAL[float]):
    pass


class _Decimal(BroughtNumber, ExactDecimal):
    cache_ok = True


_NUMBERS: dict[ValueKind, type[_Integer | _Float | _Decimal]] = {"int": _Integer, "float": _Float, "decimal": _Decimal}
_OTHERS: dict[ValueKind, TypeEngine[Any]] = {
    "bool": Boolean(),
    "text": Text(),
    "char": Text(),
    "bytes": LargeBinary(),
    "naive": LocalTime(),
    "aware": Instant(),
    "date": Date(),
    "time": Time(),
    "duration": _Duration(),
    "uuid": Uuid(),
    "uuid text": Uuid(as_uuid=False),
    "json": JSON(none_as_null=True),
}


def key_names(source: BroughtSource, spool: Spool) -> set[str]:
    """The columns that the source marks as keys, and those whose names say so."""
    return {name for name in spool.kinds if name in source.keys or name.lower() == "id" or name.lower().endswith("_id")}


def typed_columns(source: BroughtSource, spool: Spool, user_ids: Iterable[object]) -> list[Column[Any]]:
    """Return the columns of the brought table, and refuse ids that were rounded to floats.

    ``user_ids`` are the users' ids in Hermes. They show whether a join on a column of numbers would be ambiguous, as it
    is if the column has 7 and Hermes has the user '007'.
    """
    if not 0 < len(spool.kinds) <= MAX_COLUMNS:
        raise BadInput(
            f"bring() takes 1 to {MAX_COLUMNS} columns, and found {len(spool.kinds)}. "
            "Select those you need; for no rows at all, pass a frame that names its columns."
        )
    numbers = _fitness_of_numbers(source, spool, _ambiguous_numbers(user_ids))
    for name in key_names(source, spool):
        # Such ids have lost digits, and could match anyone.
        if spool.kinds[name] == "float" and numbers[name].is_rounded:
            raise numbers[name].refusal()
    return [Column(name, _type_of(kind, numbers.get(name))) for name, kind in spool.kinds.items()]


def _type_of(kind: ValueKind, fitness: KeyFitness | None) -> TypeEngine[Any]:
    if fitness is not None:
        number = _NUMBERS[kind]()
        number.fitness = fitness
        return number
    return _OTHERS[kind] if isinstance(kind, str) else Enum(kind, native_enum=False)


def _ambiguous_numbers(ids: Iterable[object]) -> set[Decimal]:
    """Return the numbers of those ids that change when they are read as numbers, as '007' becomes 7."""
    numerals = (text for text in ids if isinstance(text, str) and _NUMERAL.fullmatch(text))
    return {Decimal(text.strip()) for text in numerals if not _PLAIN_NUMERAL.fullmatch(text)}


def _fitness_of_numbers(source: BroughtSource, spool: Spool, ambiguous: set[Decimal]) -> dict[str, KeyFitness]:
    found = {name: KeyFitness(name) for name, kind in spool.kinds.items() if kind in _NUMBERS}
    for batch in spool if found else ():
        for (name, kind), values in zip(spool.kinds.items(), batch, strict=True):
            if name not in found:
                continue
            if ambiguous and not ambiguous.isdisjoint(values):
                found[name] = found[name]._replace(is_ambiguous=True)
            if kind == "int":
                continue
            sizes = [abs(float(value)) for value in values if value is not None and math.isfinite(value)]
            if max(sizes, default=0) >= (
                _SINGLE_EXACT_LIMIT if name in source.single_precision else _DOUBLE_EXACT_LIMIT
            ):
                found[name] = found[name]._replace(is_rounded=True)
            if not all(map(float.is_integer, sizes)):
                found[name] = found[name]._replace(has_fractions=True)
    return found
