"""Databases at and past the limits, as SQL, for the tests and the benchmarks. Each has a session named chat."""

from .support import calls, fixture_sql, insert, message, session

DEEP = "[" * 10_000 + "]" * 10_000


def one_message(size):
    content = f"replace(printf('%{size // 5}s', ''), ' ', 'tide ')"
    return fixture_sql("small") + f"UPDATE messages SET content = {content} WHERE id = 3;"


def deep():
    nested = '{"a":' * 10_000 + "1" + "}" * 10_000
    delegation = {"delegation_id": "d", "origin_session": "", "state": "", "dispatched_at": 0, "updated_at": 0}
    return (
        session("chat", model_config=nested, input_tokens=1)
        + message("chat", "user", "\0json:" + DEEP)
        + message("chat", "assistant", tool_calls=DEEP)
        + message("chat", "assistant", tool_calls=calls(("c", "tool_call")).replace('"{}"', f'"{DEEP}"'))
        + message("chat", "tool", nested, tool_call_id="c")
        + insert("async_delegations", delegation | {"task_json": nested})
    )


def chain():
    """10,000 segments. Each begins with a summary and a copy of the last reply, and has one turn of its own."""
    return f"""
        {session("chat", end_reason="compression", input_tokens=1)}
        WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 9999)
        INSERT INTO sessions (id, source, started_at, end_reason, input_tokens, title, parent_session_id)
        SELECT 's' || i, 'cli', 1780272000 + i * 60, 'compression', 1, i, iif(i = 1, 'chat', 's' || (i - 1)) FROM n;
        WITH lines (step, role, words, shift) AS (VALUES
            (0, 'user', '[CONTEXT SUMMARY]: ', 0), (0.1, 'assistant', 'Tide ', -1),
            (10, 'user', 'Question ', 0), (20, 'assistant', 'Tide ', 0))
        INSERT INTO messages (session_id, role, content, timestamp)
        SELECT id, role, words || (sessions.rowid + shift), started_at + step
        FROM sessions, lines WHERE id != 'chat' OR step > 1 ORDER BY 4;
    """


SCRIPTS = {"huge": lambda: one_message(50_000_000), "deep": deep, "chain": chain}


def commands(folder):
    """Every command, writing into ``folder``."""
    exports = ("conversations", "usage", "tool-calls", "messages", "transcripts")
    return [
        *(
            line.split()
            for line in ("info", "report", "search tide", "show chat", "show chat --json", "schema", "drift")
        ),
        ["query", "SELECT * FROM hermes_tool_calls"],
        *(["export", what, f"{folder}/{what}.jsonl"] for what in exports),
        ["backup", f"{folder}/backup.db"],
        ["sync", f"sqlite:///{folder}/warehouse.db", "--content"],
    ]
