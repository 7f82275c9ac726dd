"""Tool calls: the entries of ``messages.tool_calls``, and whether a result says that its tool failed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .cells import JsonObject, as_text, json_object, json_value, parse_json, to_json
from .content import plain_text

WRAPPER = "tool_call"
_UNTRUSTED = "<untrusted_tool_result"
_CRASHED = "Error executing tool"


@dataclass(slots=True)
class Call:
    """One tool that was run. Those that one wrapper ran share its ``entry`` and its id."""

    entry: int
    id: str | None
    name: str | None
    arguments: Any

    @property
    def arguments_text(self) -> str | None:
        return self.arguments if self.arguments is None or isinstance(self.arguments, str) else to_json(self.arguments)


def entries(cell: object) -> list[JsonObject]:
    """The entries as Hermes stored them. Malformed JSON is no calls, as it is to Hermes."""
    value = json_value(cell)
    return [entry for entry in (value if isinstance(value, list) else [value]) if isinstance(entry, dict)]


def call_id(stored: object) -> str | None:
    """Some providers join two ids with ``|``. The first is the call's."""
    if type(stored) is str and "|" not in stored:
        return stored or None
    return (as_text(stored) or "").partition("|")[0] or None


def calls(cell: object) -> list[Call]:
    """The tools that were really run: a ``tool_call`` wrapper gives way to what it wraps."""
    found = []
    for number, entry in enumerate(entries(cell)):
        identifier = call_id(entry.get("call_id") or entry.get("id"))
        function = nested if type(nested := entry.get("function")) is dict else entry
        for tool in _wrapped(function) if function.get("name") == WRAPPER else (function,):
            name = tool.get("name")
            found.append(Call(number, identifier, name if type(name) is str else None, tool.get("arguments")))
    return found


def _wrapped(wrapper: JsonObject) -> list[JsonObject]:
    arguments = wrapper.get("arguments")
    inner = arguments if isinstance(arguments, dict) else json_object(arguments) or {}
    tools = inner["calls"] if isinstance(inner.get("calls"), list) else [inner]
    return [tool for tool in tools if isinstance(tool, dict) and tool.get("name")] or [wrapper]


def failed(content: object) -> bool | None:
    """Whether a result says that its tool failed; None if it does not say. No column records this."""
    text = (plain_text(content) or "").lstrip()
    if text.startswith(_UNTRUSTED):
        text = text.partition("\n\n")[2] or text.partition(">")[2].lstrip()
    if not text.startswith("{"):
        return True if text.startswith(_CRASHED) else None
    try:
        result = parse_json(text, leading=True)  # Hermes appends hints to some results.
    except ValueError:
        return None
    exit_code, success = result.get("exit_code"), result.get("success")
    if result.get("error") or success is False or (isinstance(exit_code, int) and exit_code != 0):
        return True
    return False if success is True or exit_code == 0 or "error" in result else None
