"""What can be typed: every command, with its flags and its help.

Help and shell completion load only the declarations, which keeps them quick. A command's code is imported when it runs.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from . import options

# The library has these lists too, but importing them would load SQLAlchemy. A test checks that they are equal.
GROUPINGS = (
    *("hour", "day", "week", "month"),
    *("model", "provider", "task", "source", "cron_job", "owner_id", "project", "chat", "kanban_task"),
    *("conversation_id", "lineage_kind", "origin", "profile"),
)
SEVERITIES = ("breaking", "newer", "older", "unused")
_TABLES = ("conversations", "usage", "tool-calls", "messages", "transcripts", "turns", "spend")


def _implemented_in(module: str, *, copies_early: bool = False) -> Callable[[Callable[[], None]], click.Command]:
    """Return a decorator that declares a command. Running it calls the function of the same name in ``module``.

    With ``copies_early``, Hermes' file is copied while that module is imported.
    """

    def run(**given: Any) -> None:
        from .running import run_command

        run_command(module, given, copies_early=copies_early)

    def make(declared: Callable[[], None]) -> click.Command:
        command = click.command(declared)
        command.callback = run
        return command

    return make


@_implemented_in("report", copies_early=True)
@options.period
@options.some_of(
    "--by",
    GROUPINGS,
    default=["day", "model", "source", "profile"],
    help=f"A table to show, by one of {', '.join(GROUPINGS)}, or by several with commas. Repeat it for more tables.",
)
@click.option(
    "--session",
    metavar="SESSION",
    help="Only this conversation, with its subagents: an id, the start of one, or a title.",
)
@click.option("--plot", "picture", type=Path, metavar="FILE", help="Draw spend by day and model, to .png or .svg.")
@click.option(
    "--details", is_flag=True, help="Add each tool's failures and median time, which takes reading every result."
)
@options.prices
@options.warehouse
@options.redact
@options.source
def report() -> None:
    """Show tokens and cost by day, model, source and profile, turn times, and top conversations, tools and skills.

    It reads every profile, unless one is named.
    """


@_implemented_in("search_and_show", copies_early=True)
@click.argument("text", nargs=-1, required=True)
@click.option(
    "--limit", type=click.IntRange(0, 10**9), default=20, metavar="N", help="The most to show (20); 0 shows all."
)
@options.warehouse
@options.redact
@options.source
def search() -> None:
    """Find the messages that hold every word of TEXT, in any letter case, newest first.

    No character is special. Put -- before text that begins with a dash.
    """


@_implemented_in("search_and_show", copies_early=True)
@click.argument("session")
@options.warehouse
@options.redact
@options.source
def show() -> None:
    """Print the whole conversation that SESSION belongs to, each message once.

    SESSION is an id, the start of one, or a title.
    """


@_implemented_in("inspecting", copies_early=True)
@click.argument("sql")
@click.option("--output", "-o", type=Path, metavar="FILE", help="Write a .csv, .json, .jsonl, .parquet or .xlsx file.")
@options.prices
@options.warehouse
@options.redact
@options.source
def query() -> None:
    """Run one SQL statement on a snapshot, or on a warehouse.

    For right totals, use the views hermes_sessions, hermes_messages, hermes_turns, hermes_tool_calls, hermes_usage and
    hermes_spend.
    """


@_implemented_in("inspecting", copies_early=True)
@options.source
def info() -> None:
    """Show the schema version, the rows in each table, the span of activity and any unreadable rows."""


@_implemented_in("writing", copies_early=True)
@click.argument("what", type=click.Choice(_TABLES), metavar="WHAT")
@click.argument("file", type=Path)
@options.period
@click.option("--session", metavar="SESSION", help="Only this conversation: an id, the start of one, or a title.")
@click.option(
    "--whole-conversations",
    is_flag=True,
    help="Do not cut transcripts at --since and --until, but only choose by them.",
)
@options.prices
@options.warehouse
@options.redact
@options.source
def export() -> None:
    """Write conversations, usage, spend (usage by the hour), turns, tool-calls, messages or transcripts to FILE.

    Its ending chooses the format: .csv, .json, .jsonl, .parquet or .xlsx. Transcripts go to .jsonl, one
    conversation to a line, or to .md for reading. They hold only the messages of the period. Of conversations, a
    period selects those with activity in it, with their whole totals.
    """


@_implemented_in("writing")
@click.argument("file", type=Path)
@options.source
def backup() -> None:
    """Write a verified snapshot to a new FILE, from which Hermes can be restored."""


@_implemented_in("syncing")
@click.argument("url", required=False)
@click.option(
    "--host", metavar="NAME", help="Each origin is NAME/PROFILE. By default, this machine's name at its first sync."
)
@click.option("--content/--no-content", default=None, help="Also send message text, titles, arguments and results.")
@click.option("--redact/--no-redact", default=None, help="Replace secrets in them. For a server, on at first.")
@click.option("--mirror", is_flag=True, help="Remove the sessions that Hermes no longer has, and take an older file's.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask before --mirror deletes anything. A script needs it.")
@options.prices
@click.option("--no-prices", is_flag=True, help="Drop the remembered price list, and store Hermes' own costs again.")
@options.source
def sync() -> None:
    """Bring the archive, or the PostgreSQL or SQLite warehouse at URL, up to date with every profile.

    It remembers each origin's --content, --redact, --prices and --reprice, so leaving one out changes nothing.
    """


@_implemented_in("syncing")
@click.argument("words", nargs=-1, metavar="[rename OLD NEW | forget NAME]")
@options.target
def origins() -> None:
    """List a warehouse's origins with their last sync, rename or merge one, or delete one's history."""


@_implemented_in("schema")
@options.source
def schema() -> None:
    """Print the file's tables, columns and keys. With --json, this is a baseline for drift."""


@_implemented_in("schema")
@click.option("--baseline", type=Path, metavar="FILE", help="Compare with this output of `schema --json`.")
@click.option(
    "--sql",
    type=Path,
    multiple=True,
    metavar="FILE",
    help="Call a change breaking only if a statement in this file reads it. None is run. Repeatable.",
)
@options.some_of(
    "--fail-on",
    SEVERITIES,
    default=["breaking"],
    help="The severities that fail the check, with commas: breaking (the default), newer, older, unused.",
)
@click.option("--format", "form", type=click.Choice(["text", "json", "github"]), default="text", help="How to print.")
@options.source
def drift() -> None:
    """Compare the file's schema with the models, or with a baseline.

    Exits with 0 if the check passes, 1 if it fails, and 2 if it could not be made.
    """


@_implemented_in("forget")
@click.option("--owner", metavar="ID", help="A person's owner_id: their text, id, name, chats and paths.")
@click.option("--session", metavar="ID", help="The same for one conversation and its subagents.")
@click.option("--text-before", metavar="TIME", help="All text older than that: 2026-06-01, 2026-06 or 90d.")
@click.option("--tz", metavar="ZONE", help="The time zone of that time, such as Europe/Berlin. By default, local.")
@options.target
def forget() -> None:
    """Remove a person, a conversation or old text from a warehouse for good. Figures stay."""
