"""The compiler for ``open(warehouse=...)`` on PostgreSQL. It makes a statement give the same answer as on a file.

The server's transactions run in UTC, as SQLite's date functions do. Where a statement on a file uses the reader's local
time, as when it casts a time to a date, this compiler adds the local zone's offset.
"""

from __future__ import annotations

from typing import Any

from sqlalchemy import (
    BinaryExpression,
    Boolean,
    Cast,
    ColumnElement,
    Double,
    Extract,
    Function,
    Integer,
    Select,
    Table,
    Time,
    UnaryExpression,
)
from sqlalchemy.dialects.postgresql.base import PGCompiler
from sqlalchemy.sql import operators

from ...engine.brought_keys import with_exact_keys
from ...engine.comparing import TIMES, Conversion, converted, kind_of, length_in_seconds, typed
from ...engine.types import true_type
from ...interop.sent_rows import SOURCE_KEY
from ...models import Base
from ...models.months import FirstDay, FirstMidnight
from ...models.sql import Portable
from ...models.stores import STORED_AS, model_table_of, qualifier, without_aliases
from ...models.times import Instant, Seconds, ToSeconds, instant, seconds_between, seconds_of
from ...queries.calendar import offset_at, truncate_time
from ...queries.portable import SubstitutingJoin


class _PlusSeconds(Portable):
    type = Instant()
    postgresql = "({0} + {1} * INTERVAL '1 second')"


class _HexDigits(Portable):
    """A UUID or text in lower case, without ``urn:uuid:``, braces and hyphens, so that all its spellings are equal."""

    postgresql = "translate(replace(lower(CAST({0} AS TEXT)), 'urn:uuid:', ''), '{-}', '')"


class _JsonText(Portable):
    postgresql = "({0} #>> '{}')"


class _JsonNumber(Portable):
    postgresql = "CASE json_typeof(to_json({0})) WHEN 'number' THEN CAST({0} #>> '{}' AS NUMERIC) END"


def _from_local_clock(clock: ColumnElement[Any]) -> ColumnElement[Any]:
    """The instant at which the local clock shows this time.

    The zone's offset depends on the instant that we are looking for. So a first look-up treats the time as UTC, which
    gives a guess within hours of that instant, and a second finds the offset at the guess.
    """
    guess = ToSeconds(clock) - offset_at(ToSeconds(clock), None)
    return _PlusSeconds(clock, -offset_at(guess, None))


def _local_day(time: ColumnElement[Any]) -> ColumnElement[Any]:
    return truncate_time("day", seconds_of(time), None)


def _local_clock(time: ColumnElement[Any]) -> ColumnElement[Any]:
    return _PlusSeconds(instant(time), offset_at(seconds_of(time), None))


_CONVERSIONS: dict[tuple[str, str], Conversion] = {
    **{("epoch", other): instant for other in ("instant", "local", "utc", "day text")},
    **{("local", other): instant for other in ("instant", "epoch", "utc")},
    **{(time, "day"): _local_day for time in ("instant", "epoch", "local")},
    **{(time, other): seconds_of for time in ("instant", "local") for other in ("number", "length")},
    **{("interval", other): ToSeconds for other in ("number", "length")},
    **{("json", other): _JsonText for other in ("text", "month", "null")},
    ("json", "number"): _JsonNumber,
    **{("month", other): FirstDay for other in ("day", "day text")},
    **{("month", other): FirstMidnight for other in ("local", "utc")},
    **dict.fromkeys((("text", "uuid"), ("uuid", "text")), _HexDigits),
}


class ServerCompiler(PGCompiler):
    def visit_binary(self, binary: BinaryExpression[Any], *args: Any, **options: Any) -> Any:
        left, right = typed(binary.left), typed(binary.right)
        is_difference = binary.operator is operators.sub and {kind_of(left), kind_of(right)} <= set(TIMES)
        if is_difference and isinstance(true_type(binary), Seconds):  # Such as lead(sent) - sent.
            return self.process(seconds_between(right, left), **options)
        alike = converted(with_exact_keys(binary), _CONVERSIONS)
        if not isinstance(alike, BinaryExpression):
            return self.process(alike, **options)
        return super().visit_binary(alike, *args, **options)  # type: ignore[no-untyped-call]

    def visit_cast(self, cast: Cast[Any], **options: Any) -> Any:
        value, wanted = typed(cast.clause), kind_of(cast)
        options |= {"add_to_result_map": None}  # The result column is the cast, and not the expression inside it.
        if kind_of(value) in ("instant", "epoch", "local"):
            if wanted == "day":
                return self.process(_local_day(value), **options)
            if wanted == "clock":
                cast = _local_clock(value).cast(Time)
            elif wanted == "utc":
                cast = instant(value).cast(cast.type)
            elif wanted == "number" and kind_of(value) != "epoch":
                cast = seconds_of(value).cast(cast.type)
        return super().visit_cast(cast, **options)  # type: ignore[no-untyped-call]

    def visit_extract(self, extract: Extract, **options: Any) -> Any:
        value = typed(extract.expr)
        if kind_of(value) == "length":
            return self.process(length_in_seconds(extract.field, value), **options)
        if kind_of(value) == "epoch":
            extract = Extract(extract.field, instant(value))
        part = super().visit_extract(extract, **options)  # type: ignore[no-untyped-call]
        return f"CAST(floor({part}) AS BIGINT)"  # SQLite gives a whole number, and PostgreSQL a decimal.

    def visit_function(self, function: Function[Any], *args: Any, **options: Any) -> str:  # type: ignore[override]
        name, arguments = function.name.lower(), list(function.clauses)
        if name == "hermes_utc":
            return self.process(_from_local_clock(*arguments), **options)
        if name in ("sum", "avg", "date") and len(arguments) == 1:
            (value,) = arguments
            if isinstance(true_type(value), Boolean):
                value = value.cast(Integer)
            if name == "avg" and isinstance(value.type, Integer) and not isinstance(value, UnaryExpression):
                value = value.cast(Double)  # Otherwise the mean would be a Decimal, and on SQLite it is a float.
            if name == "date" and kind_of(value) == "epoch":
                value = instant(value)
            if value is not arguments[0]:
                function = Function(name, value, type_=function.type)
        return super().visit_function(function, *args, **options)

    def visit_unary(self, unary: UnaryExpression[Any], **options: Any) -> Any:  # type: ignore[override]
        """Put NULL last in a descending order, as SQLite does. Otherwise rows without a price would rank as dearest."""
        has_nulls_order = options.pop("has_nulls_order", False)
        if unary.modifier in (operators.nulls_first_op, operators.nulls_last_op):
            options["has_nulls_order"] = True
        text = super().visit_unary(unary, **options)  # type: ignore[no-untyped-call]
        # A primary key is never NULL, and NULLS LAST would keep PostgreSQL from using its index for the order.
        is_key = getattr(unary.element, "primary_key", False) is True
        needs_nulls_last = unary.modifier is operators.desc_op and not has_nulls_order and not is_key
        return f"{text} NULLS LAST" if needs_nulls_last else text

    def group_by_clause(self, select: Select[*tuple[Any, ...]], **options: Any) -> Any:
        """Let a statement that groups by a model's primary key select any column of that model, as SQLite does.

        PostgreSQL allows that only for a real table. Our models and brought tables can be subqueries or WITH queries,
        so their other columns are added to the GROUP BY.
        """
        text = super().group_by_clause(select, **options)  # type: ignore[no-untyped-call]
        grouped = set(text.removeprefix(" GROUP BY ").split(", "))
        froms = self.stack[-1]["asfrom_froms"]
        # Skip a usage table that ``usage_by`` has replaced by shares. Many shares have the same id, so it is no key.
        for table in froms - {join.left for join in froms if isinstance(join, SubstitutingJoin)}:
            for key in _keys_in(table):
                if {self.process(column) for column in key} <= grouped:
                    text += "".join(f", {name}" for name in self._columns_of_table(key[0]) if name not in grouped)
        return text

    def _columns_of_table(self, key: Any) -> list[str]:
        if (table := model_table_of(key)) is None:
            return [self.process(column) for column in key.table.c]
        stored = STORED_AS[table.name]
        names = stored.table.c.keys() if stored.query is None else stored.query.selected_columns.keys()
        return [f"{qualifier(self, key)}.{self.preparer.quote(name)}" for name in names]


def _keys_in(table: Any) -> list[list[Any]]:
    """The columns of the primary key, if this is a model's table, a brought one, or a plain alias of either."""
    own = without_aliases(table)
    if isinstance(own, Table) and (names := own.info.get(SOURCE_KEY)):
        return [[table.c[name] for name in names]]
    mappers = (mapper for mapper in Base.registry.mappers if mapper.local_table == own and not mapper.inherits)
    return [[table.c[column.key] for column in mapper.primary_key] for mapper in mappers]
