"""The options that every command takes, and the databases that they stand for."""

from __future__ import annotations

import functools
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import click
from sqlalchemy import event
from sqlalchemy.exc import DBAPIError

from .. import database
from ..database import HermesDB
from ..profiles import absolute, find_profiles, locate, profile_name
from ..snapshot.verify import error_code
from .demo import demo_database
from .failures import EXPECTED, Failure, describe
from .output import note, one_line
from .progress import showing_progress

F = TypeVar("F", bound=Callable[..., Any])

_STEPS_BETWEEN_SIGNALS = 1_000_000


@dataclass
class Source:
    """What the user named. ``failed`` collects the errors of ``each``, by profile."""

    path: Path | None
    profile: str | None
    timeout: float
    snapshot_dir: Path | None
    demo: bool
    failed: dict[str, str] = field(default_factory=dict)

    @contextmanager
    def open(self, file: Path | None = None, **options: Any) -> Iterator[HermesDB]:
        if file is None:
            file = locate(self.path, self.profile)
            if len(names := self.profiles()) > 1:
                note(one_line(f"Reading {profile_name(file)}. --profile chooses among {', '.join(names)}."))
        with showing_progress():
            db = database.open(file, timeout=self.timeout, snapshot_dir=self.snapshot_dir, **options)
        # Python sees Ctrl-C only when its own code runs, so have SQLite run some during a long statement.
        event.listen(db.engine, "connect", lambda raw, _: raw.set_progress_handler(lambda: 0, _STEPS_BETWEEN_SIGNALS))
        try:
            with db:
                yield db
        except DBAPIError as error:
            if error.orig and error_code(error.orig) == sqlite3.SQLITE_INTERRUPT:
                raise KeyboardInterrupt from None
            raise

    def profiles(self) -> dict[str, Path]:
        """Every profile, unless one is named or the path is a file."""
        if not self.profile and (self.path is None or self.path.is_dir()) and (found := find_profiles(self.path)):
            return found
        file = locate(self.path, self.profile)
        return {profile_name(file): file}

    def each(self, work: Callable[[HermesDB], None]) -> None:
        """Do some work on every profile in turn. One that fails is named, and does not stop the others."""
        profiles = self.profiles()
        for name, file in profiles.items():
            try:
                with self.open(file) as db:
                    work(db)
            except EXPECTED as error:
                if len(profiles) == 1:
                    raise
                self.failed[name] = describe(error)
                note(f"Error: Profile {name}: {self.failed[name]}")


def command(function: Callable[..., None]) -> click.Command:
    """Make a command whose function gets a ``Source`` first, and ``as_json``."""

    @functools.wraps(function)
    def run(
        db: str | None,
        profile: str | None,
        demo: bool,
        timeout: float,
        snapshot_dir: Path | None,
        **own: Any,
    ) -> None:
        context = click.get_current_context()
        if demo and (db or profile):
            raise Failure("--demo is a database of its own. Leave out --db and --profile, or --demo.")
        if "" in (db, profile):
            raise Failure("--db or --profile is empty, perhaps from a variable that is not set. Give it a value.")
        path = context.with_resource(demo_database()) if demo else absolute(db) if db else None
        function(source := Source(path, profile, timeout, snapshot_dir, demo), **own)
        if source.failed:
            context.exit(Failure.exit_code)

    made = click.command(run)
    made.params += [
        click.Option(["--db"], metavar="PATH", help="A state.db or a Hermes home. By default, Hermes' own choice."),
        click.Option(["--profile"], metavar="NAME", help="A Hermes profile."),
        click.Option(["--demo"], is_flag=True, help="Use the built-in example, a month of made-up use."),
        click.Option(["--json", "as_json"], is_flag=True, help="Print JSON."),
        click.Option(["--timeout"], default=30.0, metavar="SECONDS", help="How long to retry a busy file (30)."),
        click.Option(["--snapshot-dir"], type=Path, metavar="DIR", help="Where the private copy goes."),
    ]
    return made


def names_option(flag: str, choices: Sequence[str], default: Sequence[str], help: str) -> Callable[[F], F]:
    """An option that can be repeated. Each time it takes some of ``choices``, separated by commas."""
    choice = click.Choice(choices, case_sensitive=False)

    def split(context: click.Context, option: click.Parameter, values: Sequence[str]) -> list[tuple[str, ...]]:
        lists = (value.replace("-", "_").split(",") for value in values)
        return [
            tuple(dict.fromkeys(choice.convert(name.strip(), option, context) for name in names)) for names in lists
        ]

    return click.option(flag, multiple=True, default=default, callback=split, metavar="NAMES", help=help)
