"""Opens the databases that the user has chosen with --db, --profile, --archive and the other shared options."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import click

from .. import database
from ..database import HermesDB
from ..engine.creating import engine_on
from ..engine.store import Store
from ..opening.arguments import options_of
from ..prices import load_prices
from ..profiles import EVERY, absolute, find_profiles, locate, profile_name
from .error_messages import Failure, describe, is_expected
from .moments import period_of
from .output import note, one_line
from .progress import showing_progress


@dataclass
class Chosen:
    """The options that choose a database. ``failed`` collects the errors of the profiles that could not be read."""

    path: Path | None
    profile: str | None
    timeout: float
    snapshot_dir: Path | None
    demo: bool
    no_cache: bool
    prices: str | None = None
    reprice: bool = False
    archive: bool = False
    warehouse: str | None = None
    origins: Sequence[str] = ()
    failed: dict[str, str] = field(default_factory=dict)

    @property
    def is_warehouse(self) -> bool:
        return self.archive or self.warehouse is not None

    def check(self) -> None:
        """Raise if the options contradict each other, or if the price list cannot be loaded."""
        if self.is_warehouse and (self.path or self.profile):
            raise Failure("A warehouse is read in place of Hermes. Leave out --db, --profile and --demo; use --origin.")
        if self.origins and not self.is_warehouse:
            raise Failure("--origin narrows a warehouse. Add --archive or --warehouse, or use --profile.")
        if self.reprice and self.prices is None:
            raise Failure("--reprice needs --prices. Give a CSV file, or the word published.")
        if self.prices is not None:
            load_prices(self.prices)  # Report a bad price list once, and not as a failure of every profile.

    @property
    def _options(self) -> dict[str, Any]:
        shared = {name: getattr(self, name) for name in ("timeout", "snapshot_dir", "prices", "reprice")}
        return shared | {"cache": not self.no_cache}

    @contextmanager
    def open(self, file: Path | None = None, **options: Any) -> Iterator[HermesDB]:
        """Open ``file``, or else the Hermes database that the options name. ``read`` can open a warehouse too."""
        if file is None and self.profile == EVERY:
            file, options["profile"] = self.path, EVERY
        elif file is None:
            file = locate(self.path, self.profile)
            if len(names := self.profiles()) > 1:
                note(one_line(f"Reading {profile_name(file)}. --profile chooses among {', '.join(names)}."))
        with showing_progress():
            db = database.open(file, **options, **self._options)
        with db:
            yield db

    def open_readable_profiles(self) -> HermesDB:
        """Open all profiles as one database. A profile that cannot be read is reported and left out."""
        from ..every_profile.combined import EveryProfile

        store = Store(EveryProfile(self.path, on_failure=self._fail), options_of(**self._options))
        with showing_progress():
            return HermesDB(engine_on(store))

    @contextmanager
    def read(self) -> Iterator[HermesDB]:
        """Open the warehouse, or else Hermes' own files."""
        if not self.is_warehouse:
            with self.open() as db:
                yield db
            return
        origins = self.origins or None
        with database.open(archive=self.archive, warehouse=self.warehouse, origins=origins, **self._options) as db:
            yield db

    def profiles(self) -> dict[str, Path]:
        """Return each profile's file by its name. There is just one if --profile names one, or if --db is a file."""
        named = None if self.profile == EVERY else self.profile
        if not named and (self.path is None or self.path.is_dir()) and (found := find_profiles(self.path)):
            return found
        file = locate(self.path, named)
        return {profile_name(file): file}

    def each(self, work: Callable[[Path], None]) -> None:
        """Call ``work`` with each profile's file. If one of several fails, report that and go on with the rest."""
        profiles = self.profiles()
        for name, file in profiles.items():
            try:
                work(file)
            except Exception as error:
                if len(profiles) == 1:
                    raise
                self._fail(name, error)

    def _fail(self, profile: str, error: Exception) -> None:
        if not is_expected(error):
            raise error
        self.failed[profile] = describe(error)
        note(f"Error: Profile {profile}: {self.failed[profile]}")


def run_with_chosen(work: Callable[..., None], db: str | None, **own: Any) -> None:
    """Call a command's function with its options, grouped.

    The options that choose a database become a ``Chosen``. --since, --until and --tz become a ``Period``. The others
    are passed on as they are.
    """
    context = click.get_current_context()
    if own["demo"] and (db or own["profile"]):
        raise Failure("--demo is a database of its own. Leave out --db and --profile, or --demo.")
    if "" in (db, own["profile"]):
        raise Failure("--db or --profile is empty, perhaps from a variable that is not set. Give it a value.")
    path = absolute(db) if db else None
    if own["demo"]:
        from .demo import demo_database

        path = context.with_resource(demo_database())
    chosen = Chosen(path, **{option.name: own.pop(option.name) for option in fields(Chosen) if option.name in own})
    chosen.check()
    if "since" in own:
        own["period"] = period_of(own.pop("since"), own.pop("until"), own.pop("tz"))
    work(chosen, **own)
    if chosen.failed:
        context.exit(Failure.exit_code)
