"""``hermes_spend``: one SQL text for a snapshot and for a warehouse."""

from datetime import UTC, date, datetime

import pytest
from sqlalchemy import MetaData, Table, select, text

import hermes_orm
from hermes_orm import warehouse

from ..support import DAY, JUNE_1, column, rows, session, usage
from ..talk import talk

SCRIPT = (
    session("a", user_id="7", cwd="/srv/shop", chat_id="C1", model="m", input_tokens=20, estimated_cost_usd=1.0)
    + talk("a", "u:one a:done", -10)
    + talk("a", "u:two a:again", DAY)
    + session("helper", parent_session_id="a", source="subagent", started_at=JUNE_1 + 60, output_tokens=300)
    + usage("gone", "m", input_tokens=4000, estimated_cost_usd=0.5, first_seen=JUNE_1 + 9, last_seen=JUNE_1 + 9)
)


def test_a_plain_sum_is_right(opened):
    by_day = """
        SELECT day, owner_id, project, chat, sum(total_tokens), sum(cost_usd), sum(unpriced_tokens)
        FROM hermes_spend GROUP BY 1, 2, 3, 4 ORDER BY 1, 2
    """
    assert rows(opened(SCRIPT), text(by_day)) == [
        ("2026-06-01", None, None, None, 4000, 0.5, 0),
        ("2026-06-01", "7", "/srv/shop", "C1", 310, 0.5, 300),
        ("2026-06-02", "7", "/srv/shop", "C1", 10, 0.5, 0),
    ]


@pytest.mark.slow
def test_a_warehouse_gives_the_same_columns_and_rows(opened, tmp_path):
    db, url = opened(SCRIPT), f"sqlite:///{tmp_path}/warehouse.db"
    warehouse.sync(db, url, origin=db.name)
    everything = text("SELECT * FROM hermes_spend WHERE session_id != 'gone' ORDER BY spent")
    with hermes_orm.open(warehouse=url) as synced, synced.engine.connect() as theirs, db.engine.connect() as ours:
        found, expected = ([list(row.items()) for row in c.execute(everything).mappings()] for c in (ours, theirs))
    assert found == expected
    assert [name for name, _ in found[0][-3:]] == ["project", "chat", "kanban_task"]


def test_reflected_it_compares_with_dates_and_times(opened):
    db = opened(SCRIPT)
    spend = Table("hermes_spend", MetaData(), autoload_with=db.engine).c
    tokens = select(spend.total_tokens).order_by(spend.spent)
    assert column(db, tokens.where(spend.spent >= datetime(2026, 6, 1, tzinfo=UTC))) == [10, 4000, 300, 10]
    assert column(db, tokens.where(spend.day == date(2026, 6, 2))) == [10]
