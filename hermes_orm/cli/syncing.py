"""The commands ``sync`` and ``origins``."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from .. import database
from ..prices import load_prices
from ..profiles import DATABASE, find_profiles, profile_name
from ..warehouse.choices import RequestedChoices
from ..warehouse.database.archive import archive_file, host_name
from ..warehouse.database.target import require_undamaged, url_of
from ..warehouse.origins import count_own_sessions, forget, listing, rename, require_origins
from ..warehouse.privacy.removing import sessions_losing_text
from ..warehouse.revisions.upgrading import existing
from ..warehouse.syncing.mirroring import Loss, loss_by_mirror
from ..warehouse.syncing.run import SyncResult, is_up_to_date, sync_profile
from .chosen import Chosen
from .error_messages import Failure
from .output import counted, local_time, note, one_line, print_json
from .tables import print_rows


def sync(
    chosen: Chosen,
    url: str | None,
    host: str | None,
    content: bool | None,
    redact: bool | None,
    mirror: bool,
    yes: bool,
    no_prices: bool,
    as_json: bool,
) -> None:
    if chosen.demo and url is None:
        raise Failure("--demo would add made-up use to your archive. Give a URL, such as sqlite:///demo.db.")
    if no_prices and chosen.prices is not None:
        raise Failure("--no-prices drops the price list, and --prices gives one. Leave out one of them.")
    if mirror and not yes and not _is_at_a_terminal():
        raise click.ClickException("--mirror deletes what Hermes no longer has. In a script, add --yes to allow that.")
    listed = None if chosen.prices is None else load_prices(chosen.prices)
    asked = RequestedChoices(content, redact, False if no_prices else listed, chosen.reprice or None)
    target = None if url is None else url_of(url)
    require_undamaged(target)
    results: list[dict[str, Any]] = []

    def send(file: Path) -> None:
        origin = _origin_of(file, host, is_demo=chosen.demo)
        if is_up_to_date(file, target, origin, asked, mirror=mirror):
            result = SyncResult(0, 0, 0)
        else:
            with chosen.open(file) as db:
                if mirror and not yes:
                    _ask_about_mirror(origin, loss_by_mirror(db, target, origin))
                result = sync_profile(db, target, origin=origin, asked=asked, mirror=mirror, check=False)
        results.append({"origin": origin, **asdict(result)})

    chosen.each(send)
    if as_json:
        print_json(results)
    elif results:
        print_rows(list(results[0]), (list(result.values()) for result in results))
        if target is None and any(result["added"] for result in results):
            note(f"The archive is {one_line(archive_file())}.")


def _is_at_a_terminal() -> bool:
    """Whether a person can both see a question and answer it.

    A script that was started by hand inherits the keyboard. If it redirects stderr, nobody sees the question.
    """
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr))


def _ask_about_mirror(origin: str, loss: Loss) -> None:
    parts = [f"the {counted(loss.sessions, 'session')} that Hermes no longer has"] if loss.sessions else []
    parts += [f"what Hermes no longer has of {counted(loss.shortened, 'session')}"] if loss.shortened else []
    if parts:
        spend = f"{loss.tokens:,} tokens and ${loss.cost_usd:,.2f}"
        note(f"From {one_line(origin)}, --mirror deletes {' and '.join(parts)}, with {spend}.")
        click.confirm("That cannot be synced again. Go on?", abort=True, err=True)


def _origin_of(file: Path, host: str | None, *, is_demo: bool) -> str:
    """Name a file's origin: HOST/PROFILE for a profile, and HOST:PATH for any other file."""
    is_ours = is_demo or file.resolve() in (profile.resolve() for profile in find_profiles().values())
    if is_ours or (host and file.name == DATABASE):
        return f"{host or host_name()}/{profile_name(file)}"
    # ``profile_name`` could call such a file "default", and so mix it up with the real default profile.
    return f"{host or host_name()}:{file.resolve()}"


def origins(words: tuple[str, ...], warehouse: str | None, yes: bool, as_json: bool) -> None:
    match words:
        case () if as_json:
            print_json([row._asdict() for row in _listing(warehouse)])
        case ():
            names = ["origin", "last sync", "last active", "schema", "sessions", "clones", "text"]
            print_rows(names, map(_line, _listing(warehouse)))
        case ("rename", old, new):
            done, to = ("merged", "into") if rename(warehouse, old, new) else ("renamed", "to")
            _say(
                {"from": old, "origin": new, "merged": done == "merged"},
                f"{done.capitalize()} {old} {to} {new}. A later sync under the old name brings it back.",
                as_json,
            )
        case ("forget", name):
            with existing(warehouse, doing="Forgetting", check=False) as connection, connection.begin():
                require_origins(connection, [name])
                sessions, texts = count_own_sessions(connection, name), len(sessions_losing_text(connection, name))
            what = f"{one_line(name)} and the {counted(sessions, 'session')} that no other origin has sent"
            if texts:
                what += f", and the text of {counted(texts, 'session')} that others have sent without text"
            if not yes:
                click.confirm(f"Delete {what}? What Hermes has pruned cannot be synced again.", abort=True, err=True)
            forget(warehouse, name)
            _say({"forgot": name, "sessions": sessions}, f"Forgot {what}.", as_json)
        case _:
            raise click.UsageError("Give nothing, `rename OLD NEW` or `forget NAME`.")


def _listing(warehouse: str | None) -> Sequence[Any]:
    with (
        database.open(archive=warehouse is None, warehouse=warehouse, verify=False) as db,
        db.engine.connect() as connection,
    ):
        return listing(connection)


def _line(row: Any) -> list[object]:
    times = local_time(row.last_sync), local_time(row.last_active)
    text = "yes" if row.sends_text else "some" if row.content else "no"
    return [row.origin, *times, row.version or "", row.sessions, row.clones, text]


def _say(document: dict[str, Any], text: str, as_json: bool) -> None:
    if as_json:
        print_json(document)
    else:
        click.echo(one_line(text))
