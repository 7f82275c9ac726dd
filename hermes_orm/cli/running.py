"""The steps between a command's parsed options and its work. This module loads without SQLAlchemy."""

from __future__ import annotations

from contextlib import suppress
from importlib import import_module
from typing import Any

import click

from ..errors import HermesError
from ..profiles import absolute, locate
from ..snapshot.folder import default_place, sweep
from ..snapshot.taking import copying_early
from .error_messages import Failure


def run_command(module: str, given: dict[str, Any], *, copies_early: bool) -> None:
    """Import the current command's work from ``module``, and call it with the options that were ``given``."""
    context = click.get_current_context()
    place = absolute(given["snapshot_dir"]) if given.get("snapshot_dir") else None
    # Remove the copies that killed processes left behind. Taking a snapshot does this too, but a command that takes
    # none, such as a sync with nothing new, may be the only one that runs for weeks.
    sweep(default_place())
    if place:
        sweep(place)
    if given.get("archive") and given["warehouse"] is not None:
        raise Failure("--archive is a warehouse of its own. Leave out --archive or --warehouse.")
    if copies_early and not (given["demo"] or given.get("archive") or given.get("warehouse") is not None):
        with suppress(HermesError, OSError):  # The command looks for the file again later, and reports the error then.
            source = locate(given["db"], given["profile"])
            context.with_resource(copying_early(source, timeout=given["timeout"], place=place))
    work = getattr(import_module(f"{__package__}.{module}"), str(context.command.name))
    if "db" in given:
        from .chosen import run_with_chosen

        run_with_chosen(work, **given)
    else:  # The command changes a warehouse, which is the archive unless --warehouse names another.
        del given["archive"]
        work(**given)
