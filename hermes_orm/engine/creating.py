"""Creates the engine on a ``Store``. ``probe`` tells whether a file is a Hermes database."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from sqlalchemy import Engine, create_engine
from sqlalchemy.dialects import registry

from ..errors import HermesError
from ..profiles import StrPath, locate
from ..schema.identify import IDENTIFYING, missing_identifying_columns
from ..snapshot import child
from ..snapshot.verify import sidecars
from .snapshot import Options, Snapshot
from .store import Store


def engine_on(store: Store, **engine_options: Any) -> Engine:
    """Create an engine on a store. Its ``url`` is a ``hermes://`` URL, from which a tool can make another engine."""
    registry.register("hermes.store", f"{__package__}.dialect", "HermesDialect")
    try:
        engine = create_engine(store.subject.url.set(drivername="hermes+store"), store=store, **engine_options)
    except BaseException:
        store.close()
        raise
    engine.url = store.subject.url
    return engine


def probe(path: StrPath) -> bool:
    """Return whether a file, or the ``state.db`` in a folder, is a Hermes database. Never raises."""
    with suppress(HermesError, OSError, TypeError, ValueError):
        source = locate(path).resolve()
        if not missing_identifying_columns(child.columns(source, list(IDENTIFYING))):
            return True
        if any(sidecar.exists() and sidecar.stat().st_size for sidecar in sidecars(source)):
            Snapshot(source, Options(verify=False, pad=False)).close()  # The schema itself may be only in the WAL.
            return True
    return False
