"""``forget``."""

from __future__ import annotations

import click

from ..queries.period import zone_of
from ..rules.times import to_utc
from ..warehouse.forgetting import Extent, Request, carry_out, extent_of, request_of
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
    request = request_of(owner, session, moment and to_utc(moment, zone))
    if not yes:
        note(f"This removes {_described(request, extent_of(warehouse, request))}")
        click.confirm("Figures stay. It cannot be undone, and later syncs keep to it. Go on?", abort=True, err=True)
    extent = carry_out(warehouse, request)
    if as_json:
        print_json({"sessions": len(extent.sessions), "messages": extent.messages, "origins": extent.origins})
    else:
        click.echo(f"Forgot {_described(request, extent)}")


def _described(request: Request, extent: Extent) -> str:
    what = "all text, and the ids of people and chats, names and paths,"
    if request.text_before is not None:
        what = f"the text from before {local_time(to_utc(request.text_before))}"
    origins = extent.origins
    places = counted(len(origins), "origin") if len(origins) > _MOST_ORIGINS else ", ".join(map(one_line, origins))
    text = f"{what} in {counted(len(extent.sessions), 'session')}{f' of {places}' if places else ''}"
    text += f": {counted(extent.messages, 'message')} with text."
    if extent.messages_elsewhere and request.text_before is None:
        text += f" Of those, {extent.messages_elsewhere:,} are in a branch, or under the same name in a shared thread."
    return text
