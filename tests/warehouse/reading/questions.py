"""The questions that every store must answer alike."""

import io
import json
import re
from contextlib import redirect_stdout
from dataclasses import astuple, is_dataclass
from datetime import UTC, datetime
from unittest import mock

from sqlalchemy import func, inspect, select, text
from sqlalchemy.ext.hybrid import hybrid_property
from sqlalchemy.orm import with_loader_criteria

import hermes_orm
from hermes_orm import (
    AsyncDelegation,
    Conversation,
    HermesSession,
    Message,
    SessionModelUsage,
    ToolCall,
    Turn,
    Usage,
    queries,
)
from hermes_orm.facts.views import VIEWS
from hermes_orm.queries.usage_totals import DIMENSIONS

from ...support import ROOT

# Each store numbers its messages and usage in its own way, and one file is of one origin.
OF_THE_STORE = {"message_id", "result_message_id", "reply_message_id", "turn_id", "origin", "profile"}
# A warehouse keeps a message's own words, and each prompt once. It has none of Hermes' other forms of them.
RAW = {"content", "parts", "compressed_summary", "active", "compacted", "system_prompt", "system_prompt_hash"}
RAW |= {"tool_names", "api_content", "codex_message_items", "display_identity", "display_order"}
RAW |= {"absorbed_message_uids", "tool_call_uids", "tool_call_uid"}
MODELS = (HermesSession, Conversation, Message, Usage, ToolCall, Turn, SessionModelUsage, AsyncDelegation)
WORDS = Message.session_id, Message.role, Message.sent, Message.author, Message.text, Message.sender
# A warehouse keeps each message once. It also keeps the summaries that Hermes put in copies.
COUNTED = ~Message.is_copy & ~Message.is_summary


def plain(cell):
    """Sums of costs differ in their last digits with the order of adding."""
    return round(cell + 1e-9, 6) if isinstance(cell, float) else astuple(cell) if is_dataclass(cell) else cell


def typed_rows(rows):
    """With the types, since Python takes Decimal(1), 1.0 and True for 1."""
    return [tuple((type(cell).__name__, plain(cell)) for cell in row) for row in rows]


def unordered(rows):
    """PostgreSQL gives the keys of a JSON object in an order of its own, which must not change that of the rows."""
    return sorted(rows, key=lambda row: json.dumps(row, sort_keys=True, default=repr))


def attributes(model, kinds):
    left_out = OF_THE_STORE | RAW | ({"id"} if model in (Message, Usage) else set())
    names = {name for name, member in vars(model).items() if isinstance(member, kinds)}
    return sorted(name for name in {*names, *inspect(model).columns.keys()} - left_out if not name.startswith("_"))


def all_of(model):
    return select(model).where(COUNTED) if model is Message else select(model)


def described(row):
    """Enough to tell a row from the others, without the ids of its store."""
    names = ("session_id", "id", "timestamp", "started", "called", "position", "model", "task", "role", "state")
    own_id = isinstance(row, HermesSession | Conversation)
    return repr([getattr(row, name, None) for name in names if name != "id" or own_id])


def builders(sessions):
    period = {"since": "2026-06-10 10:07", "until": "2026-06-20", "tz": "Asia/Kathmandu"}
    for dimension in set(DIMENSIONS) - OF_THE_STORE:
        yield f"usage by {dimension}", queries.usage_by(dimension, tz="America/Los_Angeles")
    yield "usage in all", queries.usage_by()
    yield "usage in a period", queries.usage_by("hour", "day", "model", **period)
    by_row = queries.usage_by("day", Usage.id, tz="UTC").subquery().c
    yield (
        "usage by its id",
        select(by_row.day, by_row.total_tokens).order_by(by_row.total_tokens, by_row.day.nulls_first()),
    )
    yield "usage by start", queries.usage_by("week", "month", tz="Pacific/Chatham", spread=False)
    extended = queries.usage_by("day", HermesSession.model).where(Usage.task == "", HermesSession.source != "cron")
    yield "usage, extended", extended.add_columns(func.sum(Usage.input_tokens))
    for name in ("tool_stats", "skill_stats", "conversations"):
        yield name, getattr(queries, name)()
        yield f"{name} in a period", getattr(queries, name)(**period)
    yield "counts", queries.message_counts().order_by(HermesSession.started_at, HermesSession.id)
    by_time = Message.sent, Message.session_id, Message.role
    yield "history in a period", queries.history(**period).with_only_columns(*WORDS).order_by(None).order_by(*by_time)
    for key in sessions:
        yield f"history of {key}", queries.history(key).with_only_columns(*WORDS)
    for words in ("LEDGER cents", "ÉCOLE", "100%", "strasse"):
        yield f"search for {words}", queries.search(words).with_only_columns(*WORDS)


def of_models(orm):
    """Every builder, attribute and relationship."""
    sessions = orm.scalars(select(func.max(HermesSession.id)).group_by(HermesSession.lineage_kind)).all()
    found, one_owner = {}, with_loader_criteria(HermesSession, HermesSession.owner_id == "user-1")
    for name, statement in builders(sorted({*sessions, "after", "Zed"})):
        found[name] = typed_rows(orm.execute(statement))
        found[f"{name}, of one owner"] = typed_rows(orm.execute(statement.options(one_owner)))
    for model in MODELS:
        names, loaded = attributes(model, hybrid_property), orm.scalars(all_of(model)).all()
        for name in names:
            in_sql = all_of(model).with_only_columns(getattr(model, name), maintain_column_froms=True)
            found[f"{model.__name__}.{name} in SQL"] = unordered(typed_rows(orm.execute(in_sql)))
        # These two take a statement for each row.
        few = [row for row in loaded if getattr(row, "session_id", getattr(row, "id", None)) in ("Zed", *sessions)]
        for name in attributes(model, hybrid_property | property):
            rows = few if name == "prompt" or name.startswith(("reasoning", "codex")) else loaded
            found[f"{model.__name__}.{name}"] = unordered(typed_rows((described(r), getattr(r, name)) for r in rows))
        for link in inspect(model).relationships:
            found[f"{model.__name__}.{link.key}"] = sorted((described(r), related(r, link)) for r in few)
    return found


def related(row, link):
    rows = getattr(row, link.key) if link.uselist else filter(None, [getattr(row, link.key)])
    return [described(it) for it in rows if not (isinstance(it, Message) and (it.is_copy or it.is_summary))]


def view_sql(name):
    left_out = OF_THE_STORE | ({"id"} if name in ("hermes_messages", "hermes_usage") else set())
    columns = [column for column in VIEWS[name].selected_columns.keys() if column not in left_out]  # noqa: SIM118
    if name == "hermes_spend":  # Its rows are shares, which a store may cut more finely.
        figures = [column for column in columns if column.endswith(("_tokens", "_calls", "_usd"))]
        groups = ", ".join(column for column in columns if column not in (*figures, "spent"))
        return f"SELECT {groups}, {', '.join(f'sum({it}) AS {it}' for it in figures)} FROM {name} GROUP BY {groups}"
    return f"SELECT {', '.join(columns)} FROM {name}"


def as_in_sqlite(cell):
    """SQL text gives each database's own types for times, truth values and sums."""
    if isinstance(cell, str) and re.fullmatch(r"\d{4}-\d\d-\d\d[ T]\d\d:.*", cell):
        cell = datetime.fromisoformat(cell)
    if isinstance(cell, datetime):
        return (cell.astimezone(UTC) if cell.tzinfo else cell).replace(tzinfo=None).isoformat()
    return cell if cell is None or isinstance(cell, str) else str(cell) if hasattr(cell, "year") else plain(float(cell))


def view_rows(rows):
    return sorted((tuple(map(as_in_sqlite, row)) for row in rows), key=repr)


def of_views(orm):
    return {name: view_rows(orm.execute(text(view_sql(name)))) for name in VIEWS}


def of_costs(orm):
    """All that a price list changes."""
    statements = {
        "usage": select(Usage.session_id, Usage.model, Usage.task, Usage.cost_usd, Usage.cost_basis),
        "days": queries.usage_by("day", "model", tz="UTC"),
        "sessions": select(HermesSession.id, HermesSession.cost_usd),
        "conversations": queries.conversations(),
        "turns": select(Turn.session_id, Turn.started, Turn.cost_usd),
    }
    found = {name: unordered(typed_rows(orm.execute(statement))) for name, statement in statements.items()}
    found["instances"] = sorted((chat.id, plain(chat.cost_usd)) for chat in orm.scalars(select(HermesSession)))
    return found | {name: view_rows(orm.execute(text(view_sql(name)))) for name in ("hermes_spend", "hermes_sessions")}


def comparable_lines(printed):
    """With rounded floats. A printed list of rows is sorted, since a query without ORDER BY may give any order."""
    lines = re.sub(r"\d+\.\d+", lambda number: f"{float(number[0]):.6f}", printed).splitlines()
    return [sorted(line[2:-2].split("), (")) if line.startswith("[(") else line for line in lines]


def of_the_cookbook(arguments):
    """What the README's first example and each recipe print, with nothing changed but the arguments of ``open``."""
    readme, cookbook = (
        re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
        for page in ("README.md", "docs/cookbook.md")
    )
    names, found, real_open = {}, {}, hermes_orm.open
    with mock.patch.object(hermes_orm, "open", lambda **options: real_open(**arguments, **options)):
        try:
            for block in (readme[0], *cookbook):
                with redirect_stdout(io.StringIO()) as output:
                    exec(block.replace("BUDGET = 25", "BUDGET = 99"), names)
                found[block] = comparable_lines(output.getvalue())
        finally:
            names["db"].close()
    return found
