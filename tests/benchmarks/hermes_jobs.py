"""What Hermes' own Python runs: its baselines, and the generator of a database."""

import json
import os
import random
import sys
import time
from pathlib import Path

from agent import usage_pricing
from hermes_state import SessionDB

from .clock import timed

usage_pricing.fetch_model_metadata = usage_pricing.fetch_endpoint_model_metadata = lambda *_, **__: {}


def insights(path):
    from agent.insights import InsightsEngine

    with timed():
        engine = InsightsEngine(SessionDB(path))
        assert engine.format_terminal(engine.generate(days=36500))


def search(path, word):
    with timed():
        SessionDB(path).search_messages(word)


def export(path):
    db = SessionDB(path)
    with timed(), Path(os.environ["TMPDIR"], "out.jsonl").open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(chat, ensure_ascii=False) + "\n" for chat in db.export_all())


def generate(path, sessions="5000"):
    """Write a year of made-up use: ten turns to a session, each with a tool call, and some compactions."""
    rng, db, now = random.Random(1), SessionDB(path), time.time() - 365 * 86400
    words = ["".join(rng.choices("aeioubdklmnprstw", k=rng.randint(2, 9))) for _ in range(5000)]
    time.time = lambda: now
    # Hermes rewrites its whole search index every 1,000 writes, at a growing cost. Once at the end will do.
    db._OPTIMIZE_EVERY_N_WRITES = sys.maxsize
    db._conn.execute("PRAGMA synchronous=OFF")  # A scratch file need not survive a power cut.

    def text(length):
        return " ".join(rng.choices(words, k=length))

    for number in range(int(sessions)):
        chat, model, written = f"s{number}", rng.choice(["gpt-4.1", "gpt-4.1-mini", "local"]), []
        parent = f"s{number - 1}" if number % 10 == 9 else None
        source = "subagent" if parent else rng.choice(["cli", "slack", "cron"])
        db.create_session(chat, source, model=model, user_id=f"user-{number % 50}", parent_session_id=parent)
        for turn in range(10):
            tool = {"name": rng.choice(["terminal", "read_file", "patch"]), "arguments": json.dumps({"a": text(9)})}
            written += [
                {"role": "user", "content": text(20)},
                {"role": "assistant", "content": "", "tool_calls": [{"id": f"c{turn}", "function": tool}]},
                {
                    "role": "tool",
                    "content": json.dumps({"output": text(500), "exit_code": 0}),
                    "tool_call_id": f"c{turn}",
                },
                {"role": "assistant", "content": text(120)},
            ]
            for row in written[-4:]:
                now += 150
                db.append_message(chat, **row)
            if turn == 6 and number % 8 == 0:
                db.archive_and_compact(
                    chat, [{"role": "user", "content": "[CONTEXT SUMMARY]: " + text(99)}, *written[-3:]]
                )
        spent = {"input_tokens": rng.randint(1, 10**5), "output_tokens": rng.randint(1, 10**4), "api_call_count": 20}
        db.update_token_counts(chat, model=model, estimated_cost_usd=rng.random() * (model != "local"), **spent)
        db.end_session(chat, "user_exit")
    db.optimize_fts()
    db.close()


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
