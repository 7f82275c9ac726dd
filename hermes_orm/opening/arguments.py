"""Checks the arguments of ``open``, from a call or a URL, and turns them into a ``Store``'s subject and options."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from sqlalchemy import URL, Engine

from ..engine.snapshot import Options
from ..engine.store import OneFile, Subject
from ..errors import BadInput
from ..facts.pricing import Pricing
from ..facts.sqlite_files import require_recent_sqlite
from ..prices import Prices, load_prices
from ..profiles import EVERY, StrPath, absolute, locate


def options_of(
    snapshot_dir: StrPath | None = None, prices: Prices | None = None, reprice: bool = False, **others: Any
) -> Options:
    """Return the options that say how to read. ``others`` are fields of ``Options`` that need no conversion."""
    require_recent_sqlite()
    if reprice and prices is None:
        raise BadInput('reprice needs prices. Give the path of a CSV file, or "published".')
    pricing = None if prices is None else Pricing(load_prices(prices), reprice)
    return Options(place=None if snapshot_dir is None else absolute(snapshot_dir), pricing=pricing, **others)


def subject_of(
    path: StrPath | None,
    profile: str | None = None,
    archive: bool = False,
    warehouse: Engine | URL | str | None = None,
    origins: Iterable[str] | None = None,
) -> Subject:
    """Return what to read: one file, every profile, or a warehouse. Refuse arguments that contradict each other."""
    if not isinstance(archive, bool):
        raise BadInput("archive is True or False. For an archive in another place, give warehouse='sqlite:///FILE'.")
    if archive and warehouse is not None:
        raise BadInput("The archive is a warehouse of its own. Leave out archive or warehouse.")
    if archive or warehouse is not None:
        if path is not None or profile is not None:
            raise BadInput("A warehouse is read in place of Hermes. Leave out the path and profile; use origins.")
        from ..warehouse.reading.file import WarehouseFile

        return WarehouseFile(warehouse, origins)
    if origins is not None:
        raise BadInput("origins narrows a warehouse. Add archive=True or warehouse, or use profile.")
    if profile == EVERY:
        from ..every_profile.combined import EveryProfile

        return EveryProfile(path)
    return OneFile(locate(path, profile))
