"""Parquet, through pyarrow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..errors import MissingExtra
from ..rules.unix_times import to_utc
from .row_stream import Rows
from .spool import ValueKind, spooled
from .values import to_json, to_text

_GROUP_BYTES = 4 << 20  # A row group is held whole until it is written, so this bounds memory.


def write_parquet(rows: Rows, path: Path) -> int:
    try:
        import pyarrow as arrow
        from pyarrow.parquet import ParquetWriter
    except ImportError as error:
        raise MissingExtra("Parquet", "parquet") from error

    storage: dict[ValueKind, tuple[Any, Callable[[Any], Any] | None]] = {
        "bool": (arrow.bool_(), None),
        "int": (arrow.int64(), None),
        "float": (arrow.float64(), float),
        "bytes": (arrow.binary(), None),
        "naive": (arrow.timestamp("us"), None),
        "aware": (arrow.timestamp("us", "UTC"), to_utc),
        "date": (arrow.date32(), None),
        "json": (arrow.string(), to_json),
    }
    text = (arrow.string(), to_text)  # Also for decimals, which keep every digit, and for columns of mixed values.

    def array(values: Sequence[Any], kind: ValueKind) -> Any:
        arrow_type, convert = storage.get(kind, text)
        return arrow.array([None if v is None else convert(v) for v in values] if convert else values, arrow_type)

    count, group, size = 0, [], 0
    with spooled(rows, path.parent) as spool:
        schema = arrow.schema([(name, storage.get(kind, text)[0]) for name, kind in spool.kinds.items()])
        with ParquetWriter(path, schema) as writer:
            for columns in spool:
                group.append(
                    batch := arrow.record_batch(list(map(array, columns, spool.kinds.values())), schema=schema)
                )
                count, size = count + batch.num_rows, size + batch.nbytes
                if size > _GROUP_BYTES:
                    writer.write_table(arrow.Table.from_batches(group))
                    group, size = [], 0
            if group:
                writer.write_table(arrow.Table.from_batches(group))
    return count
