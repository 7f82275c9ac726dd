"""Every profile as it is now, in a warehouse that lasts only while it is open."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sqlalchemy import URL

from .. import database
from ..errors import BadInput
from ..profiles import StrPath, absolute, find_profiles, locate, profile_name
from ..snapshot.folder import folder_for
from .choices import asked_of
from .opening import Warehouse, opened
from .syncing import send
from .target import connected
from .upgrading import upgrade


def open_all(home: StrPath | None = None, *, content: bool = False, redact: bool = False, **options: Any) -> Warehouse:
    """Open every profile of a Hermes home as one ``Warehouse``, whose origins are the profiles' names.

    ``content`` adds text. The other options, and the errors, are those of ``open``. For the usual models over
    every profile, use ``open(profile="*")``.
    """
    if refused := sorted({"profile", "max_age", "pad"} & options.keys()):
        raise BadInput(f"open_all() reads every profile once, and takes no {refused[0]}. Use open() for that.")
    if isinstance(prices := options.get("prices"), Iterator):
        options["prices"] = list(prices)  # Each profile needs all of its rows.
    files = find_profiles(home) or {profile_name(file := locate(home)): file}
    place = options.get("snapshot_dir")
    folder = folder_for(next(iter(files.values())), None if place is None else absolute(place))
    try:
        url = URL.create("sqlite", database=str(folder.path / "profiles.db"))
        with connected(url, doing="Reading the profile", check=False) as warehouse:
            upgrade(warehouse)
            for file in files.values():
                with database.open(file, **options) as db, db.engine.connect() as source:
                    send(source, warehouse, db.name, asked_of(db, content, redact), mirror=False)
        return opened(url, on_close=[folder.remove])
    except BaseException:
        folder.remove()
        raise
