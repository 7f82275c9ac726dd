"""A derived attribute has the same value however its object was loaded."""

import pytest
from sqlalchemy import select
from sqlalchemy.orm import contains_eager, joinedload, lazyload, selectinload, subqueryload, with_loader_criteria

from hermes_orm import HermesSession, Usage

from ..support import session, usage

SCRIPT = (
    session("s", input_tokens=100)
    + usage("s", "m", input_tokens=100)
    + usage("s", "m", task="compression", input_tokens=7)
)
SESSIONS, IS_COMPRESSION = select(HermesSession), Usage.task == "compression"
FILTERED = HermesSession.usage.and_(IS_COMPRESSION)


@pytest.mark.parametrize(
    ("statement", "loaded"),
    [
        *((SESSIONS.options(load(FILTERED)), [7]) for load in (selectinload, joinedload, subqueryload, lazyload)),
        (SESSIONS.options(with_loader_criteria(Usage, IS_COMPRESSION)), [7]),
        (SESSIONS.join(HermesSession.usage).where(IS_COMPRESSION).options(contains_eager(HermesSession.usage)), [7]),
        (SESSIONS.options(selectinload(HermesSession.usage.and_(Usage.task == "none"))), []),
        (SESSIONS.options(selectinload(HermesSession.usage)), [100, 7]),
    ],
)
@pytest.mark.slow
def test_a_sessions_tokens_are_all_its_usage_whatever_part_was_loaded(opened, statement, loaded):
    with opened(SCRIPT).orm() as orm:
        chat = orm.scalars(statement).unique().one()
        assert sorted((row.total_tokens for row in chat.usage), reverse=True) == loaded
    assert chat.total_tokens == 107  # The Session is closed.
