"""The command ``forget``."""

from __future__ import annotations

import click

from ..queries.period import zone_of
from ..rules.unix_times import to_utc
from ..warehouse.privacy.forgetting import Removed, Request, apply_request, parse_request, preview
from .moments import moment_of
from .output import counted, local_time, note, one_line, print_json

_MOST_ORIGINS = 5


def forget(
    owner: str | None,
    session: str | None,
    text_before: str | None,
    tz: str | None,
    warehouse: str | None,
    yes: bool,
    as_json: bool,
) -> None:
    moment = moment_of("--text-before", text_before, zone := zone_of(tz))
    request = parse_request(owner, session, moment and to_utc(moment, zone))
    if not yes:
        note(f"This removes {_described(request, preview(warehouse, request))}")
        click.confirm("Figures stay. It cannot be undone, and later syncs obey it. Go on?", abort=True, err=True)
    removed = apply_request(warehouse, request)
    if as_json:
        print_json({"sessions": len(removed.sessions), "messages": removed.messages, "origins": removed.origins})
    else:
        click.echo(f"Forgot {_described(request, removed)}")


def _described(request: Request, removed: Removed) -> str:
    what = "all text, and the ids of people and chats, names and paths,"
    if request.text_before is not None:
        what = f"the text from before {local_time(to_utc(request.text_before))}"
    origins = removed.origins
    places = counted(len(origins), "origin") if len(origins) > _MOST_ORIGINS else ", ".join(map(one_line, origins))
    text = f"{what} in {counted(len(removed.sessions), 'session')}{f' of {places}' if places else ''}"
    text += f": {counted(removed.messages, 'message')} with text."
    if removed.messages_elsewhere and request.text_before is None:
        text += f" Of those, {removed.messages_elsewhere:,} are in a branch, or under the same name in a shared thread."
    return text
