"""Makes a read-only engine from the arguments of a call."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches
from inspect import signature
from typing import Any

from sqlalchemy import URL, Engine, create_engine
from sqlalchemy.dialects import registry

from ..engine.creating import engine_on
from ..engine.store import Store
from ..errors import BadInput
from ..prices import Prices
from ..profiles import StrPath
from .arguments import options_of, subject_of


def create_readonly_engine(
    path: StrPath | None = None,
    *,
    profile: str | None = None,
    timeout: float = 30,
    snapshot_dir: StrPath | None = None,
    verify: bool = True,
    pad: bool = True,
    prices: Prices | None = None,
    reprice: bool = False,
    max_age: float | None = None,
    cache: bool = True,
    archive: bool = False,
    warehouse: Engine | URL | str | None = None,
    origins: Iterable[str] | None = None,
    **engine_options: Any,
) -> Engine:
    """Return an engine on a verified snapshot of a Hermes database.

    ``path`` is a ``state.db`` or a Hermes home; by default, the one that the ``hermes`` command would use.
    The engine keeps reading the same snapshot. With ``max_age``, a new transaction looks at the file again once the
    snapshot is that many seconds old. The snapshot is deleted when the engine is garbage-collected, or at exit;
    ``dispose()`` only closes connections.

    ``prices`` fill in unknown costs: give a CSV file, a list of mappings or ``"published"``. With ``reprice``, they
    replace every cost that was not billed. With ``cache``, the facts about a large file are saved for later processes,
    without any text. ``engine_options`` go to ``sqlalchemy.create_engine``.

    The engine can also read every profile (``profile="*"``), the archive (``archive=True``), or the ``warehouse`` at a
    URL or an engine. With the last two, ``origins`` selects only the sessions that those origins have sent. A session
    that several origins hold counts once. A warehouse in PostgreSQL is read inside the server, with no snapshot, so
    each transaction there sees the latest sync.

    Raises ``FileNotFoundError``, ``ErrNotHermes``, ``ErrCorrupt`` or ``ErrBusy`` here, not at the first query.
    """
    _check_engine_options(engine_options)
    registry.register("hermes", f"{__package__}.urls", "UrlDialect")  # A bare checkout has no entry point.
    options = options_of(snapshot_dir, prices, reprice, timeout=timeout, verify=verify, pad=pad, cache=cache)
    subject = subject_of(path, profile, archive, warehouse, origins)
    if warehouse is not None:
        from ..warehouse.database.target import url_of
        from ..warehouse.reading.server import Server

        if url_of(warehouse).get_backend_name() == "postgresql":
            return Server(warehouse, origins, options, **engine_options).engine
    return engine_on(Store(subject, options, max_age), **engine_options)


def _check_engine_options(engine_options: dict[str, Any]) -> None:
    """Report a misspelt option before any file is opened. SQLAlchemy has no list of its options, so try each on it."""
    for name, value in engine_options.items():
        try:
            create_engine("sqlite:///never-opened.db", **{name: value})
        except TypeError as error:
            if f"'{name}'" in str(error):
                own = [known for known in signature(create_readonly_engine).parameters if known != "engine_options"]
                hint = "".join(f" Did you mean {close}?" for close in get_close_matches(name, own, 1))
                raise BadInput(
                    f"There is no option {name!r}.{hint}"
                    f" Give one of {', '.join(own)}, or one of sqlalchemy.create_engine."
                ) from None
