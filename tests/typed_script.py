"""A user's script. tox checks it with strict mypy, and test_api.py runs it. assert_type rejects Any."""

import sys
from collections.abc import Sequence
from datetime import date, datetime
from typing import assert_type

from sqlalchemy import Engine, Table, func, select

import hermes_orm
from hermes_orm import HermesSession, Message, ToolCall, Usage, queries, warehouse


def main(path: str) -> None:
    with hermes_orm.open(path) as db, db.orm() as orm:
        assert_type(db.engine, Engine)
        chat = orm.scalars(select(HermesSession).where(HermesSession.started >= date(2026, 6, 1))).all()[0]
        assert_type(chat.started, datetime | None)
        assert_type(chat.cost_usd, float | None)
        assert_type(chat.owner_id, str | None)
        assert_type(chat.binding.chat_id, str | None)
        assert_type(chat.usage[0].total_tokens, int)
        assert_type(chat.tool_calls[0].failed, bool | None)

        spend = select(HermesSession.conversation_id, func.sum(Usage.total_tokens)).join(HermesSession.usage)
        for conversation, tokens in orm.execute(spend.group_by(HermesSession.conversation_id)):
            assert_type(conversation, str)
            assert_type(tokens, int)
        for name, calls, _failures, _unanswered, _sessions in orm.execute(queries.tool_stats(since=date(2026, 6, 1))):
            assert_type(name, str | None)
            assert_type(calls, int)
        assert_type(orm.execute(queries.conversations()).all()[0][10], float | None)
        assert_type(orm.scalars(queries.history(chat.id)).all(), Sequence[Message])
        assert_type(orm.scalars(queries.search("tide").where(~Message.is_undone)).all()[0].text, str | None)
        assert_type(orm.scalars(select(ToolCall.called)).first(), datetime | None)

        by_model = queries.usage_by("model", HermesSession.source, tz="UTC").where(Usage.task == "")
        assert_type(db.missing(by_model), list[str])
        assert_type(db.bring([{"user_id": 7}]), Table)
        assert_type(hermes_orm.check_drift(db).changes[0].message, str)
        assert_type(warehouse.sync(db, "sqlite:///warehouse.db", origin="here").added, int)
        print(hermes_orm.export(db, by_model, "usage.csv"))


if __name__ == "__main__":
    main(sys.argv[1])
