"""Runs the manual's code, and writes the parts of it that come from the source.

`python -m tests.manual [PAGE...]` brings the pages up to date, and test_manual.py fails while that would change one.
"""

import inspect
import io
import os
import re
import shlex
import sys
import tempfile
import time
from contextlib import chdir, redirect_stdout
from pathlib import Path

import sqlalchemy
from sqlalchemy.ext.hybrid import hybrid_property

import hermes_orm
from hermes_orm.cli import main
from hermes_orm.facts.views import VIEWS
from hermes_orm.warehouse.database.archive import _data_folder
from hermes_orm.warehouse.privacy import columns as privacy

from .support import ROOT, cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODELS = [
    "HermesSession",
    "Conversation",
    "Message",
    "Usage",
    "ToolCall",
    "Turn",
    "SessionModelUsage",
    "SystemPrompt",
    "AsyncDelegation",
]
# Columns that the reference only names.
_FOR_HERMES = re.compile(
    r"runtime_.*|compression_.*|handoff_.*|delivery_(claim.*|attempts)|owner_.*|last_activity_(description|provenance)"
    r"|expiry_finalized|git_metadata_generation|transport_profile|transcript_revision|prompt_cache_clock"
    r"|display_(identity|order)|absorbed_message_uids|tool_call_uids?|origin_ui_session_id"
)
_PART = re.compile(
    r"```python\n(?P<code>.*?)```(?P<output>\n\n```text\n.*?```)?"
    r"|```console\n(?P<console>.*?)```"
    r"|<!-- from the source: (?P<subject>[\w ]+) -->.*?<!-- end -->",
    re.DOTALL,
)


def refreshed(page):
    """The page as it should be. Call this in an empty folder, with HERMES_HOME set to another, in UTC."""
    home = Path(os.environ["HERMES_HOME"])
    home.mkdir()
    cli("backup", "--demo", home / "state.db")
    (host := _data_folder() / "host").parent.mkdir(parents=True, exist_ok=True)
    host.write_text("laptop")  # So that no output has this machine's name.
    names = {"__name__": "manual"}

    def renew(part):
        if subject := part["subject"]:
            kind, *arguments = subject.split()
            return f"<!-- from the source: {subject} -->\n\n{globals()[kind](*arguments)}\n\n<!-- end -->"
        if part["console"]:
            lines = [line for line in part["console"].splitlines() if line.startswith("$ hermes-orm ")]
            shown = (f"{line}\n{cli(*shlex.split(line)[2:]).stdout}" for line in lines)
            return f"```console\n{_trimmed(''.join(shown))}```"
        with redirect_stdout(io.StringIO()) as printed:
            exec(compile(part["code"], str(page), "exec"), names)
        output = f"\n\n```text\n{_trimmed(printed.getvalue())}```" if part["output"] else ""
        return f"```python\n{part['code']}```{output}"

    try:
        return _PART.sub(renew, page.read_text("utf-8"))
    finally:
        for value in names.values():
            if isinstance(value, hermes_orm.HermesDB):
                value.close()
            elif isinstance(value, sqlalchemy.Engine):
                value.dispose()


def _trimmed(text):
    return re.sub(r" +$", "", text, flags=re.MULTILINE)


def _table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(str(cell).replace("|", r"\|") for cell in line) + " |" for line in lines)


def _summary(thing):
    return " ".join(inspect.getdoc(thing).split()).replace("``", "`")


def _annotation(model, name):
    declared = (found[name] for found in map(inspect.get_annotations, model.mro()) if name in found)
    # An attribute that is added after the class is annotated for type checkers alone.
    written = next(declared, None) or re.search(rf" {name}: (.*)", inspect.getsource(model))[1]
    return _short(written.removeprefix("Mapped[").removesuffix("]"))


def _short(annotation):
    return annotation.replace(" | None", "?")


def models():
    return "\n\n".join(_model(getattr(hermes_orm, name)) for name in MODELS)


def _model(model):
    """What the model means comes first, and then what Hermes stored."""
    mapper, derived, columns, internal = sqlalchemy.inspect(model), [], [], []
    for attribute in (attribute for attribute in mapper.column_attrs if not attribute.key.startswith("_")):
        declared = f"`{attribute.key}: {_annotation(model, attribute.key)}`"
        added = getattr(attribute.columns[0], "info", {}).get("added")
        if added and _FOR_HERMES.fullmatch(attribute.key):
            internal.append(f"`{attribute.key}`")
        elif added:
            columns.append((declared, added.version, attribute.doc))
        else:
            derived.append((declared, attribute.doc))
    for name, member in vars(model).items():
        if isinstance(member, hybrid_property | property) and not name.startswith("_"):
            declared = re.fullmatch(r"hybrid_property\[(.*)]", inspect.get_annotations(model).get(name, ""))
            kind = (declared[1] if declared else member.fget.__annotations__["return"]).replace("JsonObject", "dict")
            derived.append(
                (f"`{name}: {_short(kind)}`", _summary(member.fget) + " Python only." * isinstance(member, property))
            )
    derived += [(f"`{link.key}: {_annotation(model, link.key)}`", link.doc) for link in mapper.relationships]
    parts = [f"## {model.__name__}", _summary(model)]
    if derived:
        parts.append(_table(["Derived or related", "Meaning"], derived))
    if columns:
        parts.append(_table([f"Column of `{model.__tablename__}`", "Schema", "Meaning"], columns))
    if internal:
        parts.append(f"Hermes' bookkeeping: {', '.join(internal)}.")
    return "\n\n".join(parts)


def sql_names():
    rows = {
        "hermes_spend": ("Share of a session's usage, at the time of a reply", "Tokens and cost by day, user or job"),
        "hermes_usage": ("Session, model and task", "The same totals, without times"),
        "hermes_sessions": ("Session", "Titles, lineage and each session's totals"),
        "hermes_turns": ("Request, with all that followed it", "Waiting times and the cost of a request"),
        "hermes_tool_calls": ("Tool call", "Slow and failing tools"),
        "hermes_messages": ("Message, without summaries and undone ones", "Who said what"),
    }
    assert set(rows) == set(VIEWS)
    columns = {name: [f"`{key}`" for key in VIEWS[name].selected_columns.keys() if key != "origin"] for name in rows}  # noqa: SIM118
    lines = [(f"`{name}`", *words, ", ".join(columns[name])) for name, words in rows.items()]
    return _table(["Name", "One row for each", "Use it for", "Columns"], lines)


def what_is_kept():
    def listed(declared, table):
        return ", ".join(declared.get(table, ()))

    groups = {}
    for table in privacy.TEXT:
        groups.setdefault((listed(privacy.PERSONAL, table), listed(privacy.TEXT, table)), []).append(f"`{table.name}`")
    rows = [(", ".join(names), *columns, "") for columns, names in groups.items()]
    rest = "Not personal: every other column, with ids, names of models and tools, numbers, flags and times"
    never = "Images, copies of a message, and Hermes' own wire and display forms of it, such as `api_content`"
    return _table(["Table", "Always, and personal", "Only with `content`", "Never"], [*rows, ("All", rest, "", never)])


def options():
    """Each option of the commands that answer questions, once. The other commands have pages of their own."""
    context, takers = main.make_context("hermes-orm", ["info"]), {}
    for name, command in main.commands.items():
        for flag, text in filter(None, (option.get_help_record(context) for option in command.params)):
            if text:
                takers.setdefault((flag, text.split("  [")[0]), []).append(name)

    def said(names):
        others = [name for name in main.commands if name not in names]
        if len(others) > 2:
            return ", ".join(names)
        return f"All but {', '.join(others)}" if others else "All"

    shown = {option: names for option, names in takers.items() if set(names) - {"drift", "sync", "origins", "forget"}}
    rows = sorted(shown.items(), key=lambda item: (-len(item[1]), item[1]))
    return _table(["Option", "Commands", "Meaning"], [(f"`{flag}`", said(names), text) for (flag, text), names in rows])


if __name__ == "__main__":
    os.environ.update(TZ="UTC", COLUMNS="80")
    time.tzset()
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            os.environ.update(HERMES_HOME=f"{folder}/home", HERMES_ORM_ARCHIVE=f"{folder}/archive.db")
            os.environ["XDG_DATA_HOME"] = folder
            text = refreshed(page)
        if text != page.read_text("utf-8"):
            page.write_text(text, "utf-8")
            print("Rewrote", page.name, file=sys.stderr)
