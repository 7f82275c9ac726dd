"""Tool calls: the entries of ``messages.tool_calls``, and whether a result says that its tool failed."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from .cells import JsonObject, as_text, json_object, json_value, parse_json, to_json
from .content import plain_text

WRAPPER = "tool_call"
_LOADS_SKILL = "skill_view"
_UNTRUSTED = "<untrusted_tool_result"
# How Hermes begins a result in plain text when a call failed, was refused or was never run.
_FAILURES = (
    r"Error executing tool",
    r"Tool '[^\n]*' does not exist\. Available tools:",
    r"Tool call rejected: the tool name was empty\.",
    r"Error: Invalid JSON arguments\.",
    r"Skipped: (?:another tool call in this turn used|other tool call in this response had) ",
    r"\[Tool execution (?:cancelled|skipped) — ",
    # The Codex runtime's, for a command, an MCP tool, a patch and any other tool.
    r"\[exit -?[1-9]\d*\](?:\r?\n|\Z)",
    r'\[error\] [{"]',
    r"apply_patch status=(?:failed|declined), ",
    r"success=False\Z",
)
_FAILURE = re.compile("|".join(_FAILURES))
_SUCCESS = re.compile(r"apply_patch status=(?:completed|applied), |success=True\Z")
_NO_ERROR = "not an error"  # In ``exit_code_meaning``, as when grep finds nothing. Other meanings explain a failure.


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

    @property
    def skill(self) -> str | None:
        """The skill that the model loaded with it, by the name that the model gave."""
        if self.name != _LOADS_SKILL:
            return None
        arguments = self.arguments if isinstance(self.arguments, dict) else json_object(self.arguments) or {}
        name = arguments.get("name")
        return name.strip() or None if isinstance(name, str) else None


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
        return True if _FAILURE.match(text) else False if _SUCCESS.match(text) else None
    try:
        result = parse_json(text, leading=True)  # Hermes appends hints to some results.
    except ValueError:
        return None
    exit_code, success = result.get("exit_code"), result.get("success")
    if _NO_ERROR in str(result.get("exit_code_meaning")):
        exit_code = 0
    if result.get("error") or success is False or (isinstance(exit_code, int) and exit_code != 0):
        return True
    return False if success is True or exit_code == 0 or "error" in result else None
