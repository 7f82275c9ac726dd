"""Compares a brought column of numbers exactly with Hermes' ids, and refuses numbers that are unsafe as keys.

A *brought* column is one of a table that the user added with ``bring``. Hermes' ids are text. By default, SQLite
converts the text to a number: 7 would match the user '007' as well as '7', and an id that was rounded to a float would
match whoever has the rounded id.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from sqlalchemy import (
    BigInteger,
    BinaryExpression,
    BindParameter,
    Boolean,
    Cast,
    ColumnElement,
    Grouping,
    Integer,
    Label,
    Null,
    String,
    Text,
    cast,
)
from sqlalchemy.sql import operators
from sqlalchemy.types import NullType

from ..errors import BadInput
from ..models.sql import Portable
from .types import true_type

_MEMBERSHIPS = (operators.in_op, operators.not_in_op)
_EQUALITIES = (
    *(operators.eq, operators.ne, operators.is_, operators.is_not),
    *(operators.is_distinct_from, operators.is_not_distinct_from),
    *_MEMBERSHIPS,
)


class KeyFitness(NamedTuple):
    """What the values of a brought column of numbers say about using it as a key."""

    column: str = ""
    is_rounded: bool = False  # It has floats so large that neighbouring whole numbers share one.
    has_fractions: bool = False
    is_ambiguous: bool = False  # A user's id spells one of its numbers in another way, as '007' and '+7' do 7.

    def refusal(self) -> BadInput:
        name = self.column
        remedy = f"Bring them as text, as with pandas.read_csv(..., dtype={{{name!r}: str}}) or cast(column, Text)."
        if self.is_rounded:
            return BadInput(f"The ids in {name!r} are floats too large to be exact, and could match others'. {remedy}")
        if self.has_fractions:
            return BadInput(f"The numbers in {name!r} have fractions, so they do not spell ids exactly. {remedy}")
        return BadInput(
            f"The ids in {name!r} are numbers, and a user's id in Hermes is one of them with leading zeros, a sign or "
            f"the like, as '007' is 7. They may be one person or two. {remedy}"
        )


class BroughtNumber:
    """A mixin for the column types of brought numbers. It carries the column's ``KeyFitness``."""

    fitness = KeyFitness()


class _SpeltNumber(Portable):
    """Lets text equal a number only if it is that number's plain spelling: '7' equals 7, but '007' does not.

    Other text becomes a value that equals no number. It does not become NULL, so that ``!=`` is still true.
    """

    sqlite = (
        "CASE WHEN typeof({0}) != 'text' OR CAST(CAST({0} AS INTEGER) AS TEXT) = {0} THEN {0} "
        "ELSE CAST({0} AS BLOB) END"
    )
    postgresql = (
        "CAST(CASE WHEN pg_typeof({0}) IN ('text', 'varchar') AND CAST({0} AS TEXT) !~ '^(0|-?[1-9][0-9]*)$' "
        "THEN 'NaN' ELSE CAST({0} AS TEXT) END AS NUMERIC)"
    )


def with_exact_keys(binary: BinaryExpression[Any]) -> BinaryExpression[Any]:
    """Rewrite an equality between a brought number and text. Any other expression is returned as it is."""
    if binary.operator not in _EQUALITIES:
        return binary
    left, right = binary.left, binary.right
    if _meets_text(right, left):
        left = _SpeltNumber(left)  # The number is left bare, so that a join can use its index.
    elif not _meets_text(left, right):
        return binary
    elif binary.operator not in _MEMBERSHIPS:
        right = _SpeltNumber(right)
    elif isinstance(true_type(right), String):
        left = cast(cast(left, BigInteger), Text)
    return BinaryExpression(left, right, binary.operator, Boolean())


def _meets_text(number: ColumnElement[Any], other: ColumnElement[Any]) -> bool:
    """Whether ``number`` was brought, and ``other`` may be text. Raises if the two cannot be matched safely."""
    fitness = _fitness(number)
    if fitness is None or isinstance(other, BindParameter | Null):
        return False
    kind = true_type(other)
    if fitness.is_rounded and isinstance(kind, String | Integer | NullType):
        raise fitness.refusal()
    if isinstance(number.type, String):  # The user has cast the number to text, and so has chosen its spelling.
        return False
    if isinstance(kind, String) and (fitness.has_fractions or fitness.is_ambiguous):
        raise fitness.refusal()
    return isinstance(kind, String | NullType) and not fitness.has_fractions


def _fitness(operand: Any) -> KeyFitness | None:
    """Return the ``KeyFitness`` of a brought number, or None for any other operand.

    This looks inside casts, because a cast does not restore digits that were lost.
    """
    while isinstance(operand, Cast | Label | Grouping):
        operand = operand.clause if isinstance(operand, Cast) else operand.element
    kind = getattr(operand, "type", None)
    return kind.fitness if isinstance(kind, BroughtNumber) else None
