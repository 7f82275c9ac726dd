"""Have the installed Hermes write a state.db, and write answers.json beside it.

    HERMES_HOME="$(mktemp -d)" path/to/hermes/python tests/known_answers/write.py

Hermes' own agent loop, compressor, /branch and /undo write the rows. This script plays the person, the model and one
tool, and notes what each said. The answers come from those notes alone: nothing here reads the database.
"""

import functools
import importlib
import json
import os
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

ROUTE = {"provider": "custom", "base_url": "http://model.invalid/v1", "api_key": "unused"}
USD_PER_TOKEN = {"small": 1e-6, "large": 5e-6}  # The same for every kind of token. Other models have no price.
CONFIG = {
    "model": {"default": "small", "context_length": 128_000, **ROUTE},
    "auxiliary": {"compression": {"context_length": 128_000}, "title_generation": {"enabled": False}},
    "agent": {"environment_probe": False},  # It would start pip and Python several times.
    "compression": {"protect_first_n": 2, "protect_last_n": 4},
}
SUMMARY = "Several pages were read."
THINKING_SECONDS = 0.06  # Readers take rows that lie closer together for one write.

answers = {"sessions": {}, "messages": [], "calls": [], "usage": defaultdict(Counter)}
replies, results = [], []  # What the model and the tool will say next.


def scratch_home():
    home = Path(os.environ.get("HERMES_HOME", "").strip() or "~/.hermes").expanduser().resolve()
    if home.is_relative_to((Path.home() / ".hermes").resolve()) or not home.is_dir() or any(home.iterdir()):
        sys.exit('Set HERMES_HOME to an empty scratch folder, such as "$(mktemp -d)". Nothing was written.')
    return home


def need(name, *others):
    """Find "module:attribute.path", or one of its other homes, in Hermes."""
    for place in (name, *others):
        module, _, path = place.partition(":")
        try:
            return functools.reduce(getattr, path.split("."), importlib.import_module(module))
        except (ImportError, AttributeError) as error:
            reason = error
    sys.exit(f"This Hermes has no {name} ({reason}). Find what took its place, and name that in {__file__}.")


def replace(name, stand_in):
    need(name)  # Assigning to a name that Hermes no longer uses would succeed, and change nothing.
    module, _, path = name.partition(":")
    *owners, attribute = path.split(".")
    setattr(functools.reduce(getattr, owners, sys.modules[module]), attribute, stand_in)


def stay_offline(event, _arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname"):
        raise OSError("write.py keeps Hermes offline")


def spend(model, task):
    """Note one call to a model. No two have the same figures, so a lost call cannot make up for a doubled one."""
    number = sum(totals["api_calls"] for totals in answers["usage"].values()) + 1
    tokens = {"input_tokens": 900 + number, "output_tokens": 40 + number, "cache_read_tokens": 300 + number}
    total = sum(tokens.values())
    cost = {"cost_usd": total * USD_PER_TOKEN[model]} if model in USD_PER_TOKEN else {}
    answers["usage"][f"{model}/{task}"].update(tokens | cost, api_calls=1, reasoning_tokens=7, total_tokens=total)
    return tokens, cost.get("cost_usd")


def completion(model, message, usage=None):
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
    fields = {"id": "reply", "object": "chat.completion", "created": 0, "model": model, "usage": usage}
    return need("openai.types.chat:ChatCompletion")(choices=[choice], **fields)


def play_model(agent, *_, **__):
    time.sleep(THINKING_SECONDS)
    tokens, _cost = spend(agent.model, "")
    usage = {
        "prompt_tokens": tokens["input_tokens"] + tokens["cache_read_tokens"],
        "completion_tokens": tokens["output_tokens"],
        "total_tokens": sum(tokens.values()),
        "prompt_tokens_details": {"cached_tokens": tokens["cache_read_tokens"]},
        "completion_tokens_details": {"reasoning_tokens": 7},
    }
    return completion(agent.model, replies.pop(0), usage)


class Chat:
    """One conversation. ``kept`` holds the notes of its messages, with those that a branch took from its parent."""

    def __init__(self, db, agent=None, kind="root", parent=None):
        self.db, self.context, self.kept = db, [], []
        self.agent = agent or need("run_agent:AIAgent")(
            model="small", session_db=db, platform="cli", enabled_toolsets=["known"], quiet_mode=True, **ROUTE
        )
        self.begin(kind, parent)

    def begin(self, kind, parent):
        if kind != "compression":
            self.id = self.agent.session_id
        session = {"kind": kind, "parent": parent, "conversation": self.id, "history": self.kept}
        answers["sessions"][self.agent.session_id] = session

    def note(self, role, text, author):
        self.kept.append({"role": role, "text": text, "author": author, "undone": False})
        answers["messages"].append(self.kept[-1])

    def turn(self, request, reply, *tools, author="person"):
        """Each of ``tools`` is a result, and whether it is a failure."""
        self.turn_start, self.first_call = len(self.kept), len(answers["calls"])
        self.note("user", request, author)
        for result, failed in tools:
            # Models reuse call ids, so every turn does here.
            call_id, arguments = f"call_{len(replies)}", {"number": len(answers["calls"])}
            function = {"name": "look_up", "arguments": json.dumps(arguments)}
            call = {"id": call_id, "type": "function", "function": function}
            replies.append({"role": "assistant", "content": "", "tool_calls": [call]})
            results.append(result)
            noted = {"name": "look_up", "arguments": arguments, "result": result, "failed": failed, "undone": False}
            answers["calls"].append(noted)
            self.note("assistant", "", "model")
            self.note("tool", result, "tool")
        replies.append({"role": "assistant", "content": reply})
        self.note("assistant", reply, "model")
        self.agent.valid_tool_names.add("look_up")  # Hermes may otherwise hide it behind its tool search.
        outcome = need("run_agent:AIAgent.run_conversation")(self.agent, request, conversation_history=self.context)
        if replies or results or outcome["final_response"] != reply:
            sys.exit(f"Hermes did not play the turn {request!r} to its end: {outcome['final_response']!r}")
        self.context = outcome["messages"]

    def side_task(self, task, model):
        tokens, cost = spend(model, task)
        record = need("hermes_state:SessionDB.record_auxiliary_usage")
        record(self.db, self.agent.session_id, task, model=model, reasoning_tokens=7, estimated_cost_usd=cost, **tokens)

    def switch_model(self, model):
        self.agent.model = model
        need("hermes_state:SessionDB.update_session_model")(self.db, self.agent.session_id, model)

    def delegate(self, goal):
        build = need("tools.delegate_tool:_build_child_agent")
        agent = build(0, goal, None, None, None, max_iterations=5, task_count=1, parent_agent=self.agent)
        return Chat(self.db, agent, "delegate", self.agent.session_id)

    def compact(self, *, in_place):
        parent = self.agent.session_id
        self.agent.compression_in_place = in_place
        self.side_task("compression", "small")
        self.context, _ = need("run_agent:AIAgent._compress_context")(self.agent, self.context, None, force=True)
        if SUMMARY not in str(self.context) or (self.agent.session_id == parent) != in_place:
            sys.exit(f"AIAgent._compress_context did not compact with compression_in_place = {in_place}.")
        if not in_place:
            self.begin("compression", parent)

    def command(self, method, *arguments):
        run, cli = need(f"cli:HermesCLI.{method}"), need("cli:HermesCLI")(model=self.agent.model, **ROUTE)
        cli.agent, cli.session_id, cli.conversation_history = self.agent, self.agent.session_id, self.context
        run(cli, *arguments)
        self.context = cli.conversation_history

    def branch(self):
        parent, self.kept = self.agent.session_id, list(self.kept)
        self.command("_handle_branch_command", "/branch")
        self.begin("branch", parent)

    def undo(self):
        self.command("undo_last")
        for noted in self.kept[self.turn_start :] + answers["calls"][self.first_call :]:
            noted["undone"] = True
        del self.kept[self.turn_start :]


def play(db):
    worked, broke = ('{"success": true}', False), ('{"error": "No such tide table"}', True)

    chat = Chat(db)
    chat.turn("When is high tide in Tromsø?", "At noon. Shall I go on?", broke, worked, ("Plain text", None))
    chat.turn("yes", "Low tide is at six. And tomorrow?")
    chat.switch_model("large")
    chat.turn("yes", "An hour later.", ('{"output": "", "exit_code": 2}', True))
    chat.side_task("vision", "unpriced")
    chat.delegate("Check the moon").turn("Check the moon", "It is full.", worked, author="hermes")
    name = "format_process_notification"
    notice = need(f"tools.process_registry:{name}", f"tools.process_registry_notifications:{name}")
    chat.turn(notice({"session_id": "p1", "command": "make", "exit_code": 0}), "It is built.", author="hermes")

    chat = Chat(db)
    chat.turn("Plan a walk", "Along the shore.", worked)
    chat.turn("Make it a swim", "Too cold.", broke)
    chat.undo()
    chat.turn("Make it longer", "Round the island.")
    chat.branch()
    chat.turn("Make it shorter", "To the pier.", worked)

    for in_place in (False, True):
        chat = Chat(db)
        for number in range(7):
            # Long enough that the compressor puts a stub in its place.
            page = json.dumps({"success": True, "page": f"Line of page {number}. " * 1500})
            chat.turn(f"Read page {number}", f"Page {number} is read.", (page, False))
        # Hermes writes an open to-do list into the new context, as if the person had typed it.
        need("tools.todo_tool:TodoStore.write")(chat.agent._todo_store, [{"id": "1", "content": "Read on"}])
        chat.compact(in_place=in_place)
        chat.turn("What did it say?", "Much the same throughout.", worked)


def main():
    home = scratch_home()
    os.environ.update(HERMES_HOME=str(home), HOME=str(home))  # Hermes also looks for other programs' settings.
    os.chdir(home)
    (home / "config.yaml").write_text(json.dumps(CONFIG))
    sys.addaudithook(stay_offline)

    # No price is looked up. Hermes is handed ours, and works out the cost of each reply itself.
    kinds = ("prompt", "completion", "cache_read")
    prices = {model: {"pricing": dict.fromkeys(kinds, f"{usd:f}")} for model, usd in USD_PER_TOKEN.items()}
    replace("agent.usage_pricing:fetch_model_metadata", lambda *_, **__: {})
    replace("agent.usage_pricing:fetch_endpoint_model_metadata", lambda *_, **__: prices)
    replace("run_agent:AIAgent._interruptible_api_call", play_model)
    replace("run_agent:AIAgent._interruptible_streaming_api_call", play_model)
    summary = completion("small", {"role": "assistant", "content": SUMMARY})
    replace("agent.context_compressor:call_llm", lambda *_, **__: summary)
    schema = {"name": "look_up", "description": "Look up.", "parameters": {"type": "object", "properties": {}}}
    need("tools.registry:registry.register")("look_up", "known", schema, lambda *_, **__: results.pop(0))

    db = need("hermes_state:SessionDB")()
    play(db)
    db.close()
    (home / "answers.json").write_text(json.dumps(answers, indent=1))


if __name__ == "__main__":
    main()
