import pytest

from ..snapshot.writer import Writer


@pytest.fixture
def writer(tmp_path):
    """A writer on a small database in WAL mode. Each commit also adds one token to its only session."""
    running = Writer(tmp_path / "live" / "state.db", megabytes=1)
    running.do(
        "sql ALTER TABLE sessions ADD COLUMN input_tokens DEFAULT 0",
        "sql CREATE TRIGGER spend AFTER UPDATE OF message_count ON sessions "
        "BEGIN UPDATE sessions SET input_tokens = message_count; END",
    )
    yield running
    running.kill()
