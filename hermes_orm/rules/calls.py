"""Tool calls: the entries of ``messages.tool_calls``, and whether a result says that its tool failed."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from .cells import JsonObject, as_text, json_object, json_value, parse_json, to_json
from .content import plain_text

# The model can call this tool to run other tools, which it names in the arguments.
_WRAPPER_TOOL = "tool_call"
_LOADS_SKILL = "skill_view"
_UNTRUSTED_TAG = "<untrusted_tool_result"  # Hermes wraps output from the web and from MCP servers in this tag.
# How Hermes begins a result in plain text when a call failed, was refused or was never run.
_FAILURES = (
    r"Error executing tool",
    r"Tool '[^\n]*' does not exist\. Available tools:",
    r"Tool call rejected: the tool name was empty\.",
    r"Error: Invalid JSON arguments\.",
    r"Skipped: (?:another tool call in this turn used|other tool call in this response had) ",
    r"\[Tool execution (?:cancelled|skipped) — ",
    # How the Codex runtime reports the failure of a command, an MCP tool, a patch and any other tool.
    r"\[exit -?[1-9]\d*\](?:\r?\n|\Z)",
    r'\[error\] [{"]',
    r"apply_patch status=(?:failed|declined), ",
    r"success=False\Z",
)
_FAILURE = re.compile("|".join(_FAILURES))
_SUCCESS = re.compile(r"apply_patch status=(?:completed|applied), |success=True\Z")
# Hermes puts this in ``exit_code_meaning`` if a nonzero exit code is harmless, as when grep finds nothing.
_NO_ERROR = "not an error"


@dataclass(slots=True)
class ParsedCall:
    """One call of a tool. Calls made through one ``tool_call`` entry share their ``entry_index`` and ``id``."""

    entry_index: int  # The index of its entry in the row's ``tool_calls``.
    id: str | None
    name: str | None
    arguments: Any

    @property
    def arguments_text(self) -> str | None:
        return self.arguments if self.arguments is None or isinstance(self.arguments, str) else to_json(self.arguments)

    @property
    def skill(self) -> str | None:
        """The name of the skill that this call loads, or None if it is not a call of ``skill_view``."""
        if self.name != _LOADS_SKILL:
            return None
        arguments = self.arguments if isinstance(self.arguments, dict) else json_object(self.arguments) or {}
        name = arguments.get("name")
        return name.strip() or None if isinstance(name, str) else None


def entries(cell: object) -> list[JsonObject]:
    """Return the entries of a ``tool_calls`` cell as stored. Malformed JSON gives no entries, as it does in Hermes."""
    value = json_value(cell)
    return [entry for entry in (value if isinstance(value, list) else [value]) if isinstance(entry, dict)]


def call_id(stored: object) -> str | None:
    """Return a call's id. Some providers store two ids joined by ``|``, of which the first is the call's."""
    if type(stored) is str and "|" not in stored:
        return stored or None
    return (as_text(stored) or "").partition("|")[0] or None


def calls(cell: object) -> list[ParsedCall]:
    """Parse a ``tool_calls`` cell. An entry for the tool ``tool_call`` is replaced by the calls that it contains."""
    found = []
    for number, entry in enumerate(entries(cell)):
        identifier = call_id(entry.get("call_id") or entry.get("id"))
        function = nested if type(nested := entry.get("function")) is dict else entry
        for tool in _tools_in_wrapper(function) if function.get("name") == _WRAPPER_TOOL else (function,):
            name = tool.get("name")
            found.append(ParsedCall(number, identifier, name if type(name) is str else None, tool.get("arguments")))
    return found


def _tools_in_wrapper(wrapper: JsonObject) -> list[JsonObject]:
    arguments = wrapper.get("arguments")
    inner = arguments if isinstance(arguments, dict) else json_object(arguments) or {}
    tools = inner["calls"] if isinstance(inner.get("calls"), list) else [inner]
    return [tool for tool in tools if isinstance(tool, dict) and tool.get("name")] or [wrapper]


def failed(content: object) -> bool | None:
    """Whether a result says that its tool failed; None if it does not say. No column records this."""
    text = (plain_text(content) or "").lstrip()
    if text.startswith(_UNTRUSTED_TAG):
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
