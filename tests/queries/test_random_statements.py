"""Random statements over our models, each compared with the same question answered in Python over loaded rows."""

import operator
import random
from collections import Counter, defaultdict
from datetime import UTC, datetime

import pytest
from sqlalchemy import and_, func, or_, select, union_all
from sqlalchemy.orm import aliased, joinedload, selectinload, subqueryload, with_loader_criteria

import hermes_orm
from hermes_orm import Conversation, HermesSession, Message, ToolCall, Turn, Usage, queries

from ..support import cli

VALUES = {
    HermesSession: "id source owner_id conversation_id lineage_kind cost_usd total_tokens started ended last_active "
    "duration is_shared profile",
    Message: "id role author sent is_copy is_undone is_summary text",
    Usage: "id model task total_tokens cost_usd",
    ToolCall: "message_id name failed called duration",
    Turn: "message_id author started call_count total_tokens cost_usd",
    Conversation: "id title owner_id cost_usd message_count started last_active",
}
LINKS = {
    HermesSession: "messages usage turns tool_calls parent children conversation",
    Message: "session",
    Usage: "session",
    ToolCall: "session turn",
    Turn: "session request reply tool_calls",
    Conversation: "sessions turns",
}


def related(row, link):
    found = getattr(row, link)
    return found if isinstance(found, list) else [] if found is None else [found]


def plain(value):
    """SQL and Python can add floats in different orders."""
    return round(value, 6) if isinstance(value, float) else value


class Questions:
    """Each method returns a piece of SQL, and a function that gives the same for a loaded row."""

    def __init__(self, seed, loaded):
        self.random, self.loaded = random.Random(seed), loaded

    def name(self, model):
        return self.random.choice(VALUES[model].split())

    def link(self, model):
        name = self.random.choice(LINKS[model].split())
        return name, getattr(model, name).property.mapper.class_

    def entity(self, model):
        return self.random.choice([model, aliased(model), aliased(model, select(model).subquery())])

    def condition(self, model, entity, depth=2):
        kind = self.random.choice(["value", "value", "both", "link"] if depth else ["value"])
        if kind == "both":
            (one, first), (other, second) = (self.condition(model, entity, depth - 1) for _ in range(2))
            in_sql, in_python = self.random.choice([(and_, operator.and_), (or_, operator.or_)])
            return in_sql(one, other), lambda row: in_python(first(row), second(row))
        if kind == "link":
            name, target = self.link(model)
            inner = aliased(target)
            condition, holds = self.condition(target, inner, 0)
            link = getattr(entity, name).of_type(inner)
            exists = link.any if getattr(model, name).property.uselist else link.has
            return exists(condition), lambda row: any(map(holds, related(row, name)))
        return self.comparison(model, entity)

    def comparison(self, model, entity):
        name = self.name(model)
        attribute, value = getattr(entity, name), getattr(self.random.choice(self.loaded[model]), name)
        if value is None:
            return attribute.is_(None), lambda row: getattr(row, name) is None
        if isinstance(value, float):
            value, operators = value + 1e-5, [operator.lt, operator.gt]
        else:
            is_ordered = isinstance(value, int | datetime) and not isinstance(value, bool)
            operators = [operator.eq, operator.ne, *[operator.le, operator.gt] * is_ordered]
        op = self.random.choice(operators)
        return op(attribute, value), lambda row: getattr(row, name) is not None and op(getattr(row, name), value)


def a_join_in_a_subquery(db, loaded, ask):
    model = ask.random.choice(list(VALUES))
    link, target = ask.link(model)
    left, right = ask.entity(model), aliased(target)
    own, other, is_outer = ask.name(model), ask.name(target), ask.random.random() < 0.4
    (on_left, left_holds), (on_right, right_holds) = ask.condition(model, left), ask.comparison(target, right)
    statement = select(getattr(left, own), getattr(right, other).label("other")).select_from(left)
    statement = statement.join(getattr(left, link).of_type(right).and_(on_right), isouter=is_outer).where(on_left)
    wrapping = ask.random.choice(["none", "subquery", "cte", "union"])
    if wrapping != "none":
        inner = union_all(statement, statement).subquery() if wrapping == "union" else getattr(statement, wrapping)()
        statement = select(inner.c[own], inner.c.other)

    expected = []
    for row in filter(left_holds, loaded[model]):
        values = [getattr(found, other) for found in related(row, link) if right_holds(found)]
        expected += [(plain(getattr(row, own)), plain(value)) for value in values or [None] * is_outer]
    with db.orm() as orm:
        found = Counter(tuple(map(plain, row)) for row in orm.execute(statement))
    assert found == Counter(expected * (2 if wrapping == "union" else 1))


def objects_with_an_eager_relationship(db, loaded, ask):
    model = ask.random.choice(list(VALUES))
    entity, (link, _) = ask.entity(model), ask.link(model)
    condition, holds = ask.condition(model, entity)
    load = ask.random.choice([joinedload, selectinload, subqueryload])

    def described(rows):
        return {repr(row): list(map(repr, related(row, link))) for row in rows}

    with db.orm() as orm:
        found = orm.scalars(select(entity).where(condition).options(load(getattr(entity, link)))).unique()
        assert described(found) == described(filter(holds, loaded[model]))


def usage_under_conditions_and_loader_criteria(db, loaded, ask):
    name = ask.random.choice(["owner_id", "conversation_id", "lineage_kind", "profile"])
    (condition, holds), (criteria, allows) = (ask.condition(HermesSession, HermesSession, depth) for depth in (1, 0))
    statement = queries.usage_by(name, since=ask.random.choice([None, datetime(2020, 1, 1, tzinfo=UTC)]))
    statement = statement.where(condition).add_columns(func.sum(Usage.input_tokens).label("own"))

    expected = defaultdict(int)
    for row in loaded[Usage]:
        if holds(row.session) and allows(row.session):
            expected[getattr(row.session, name)] += row.input_tokens
    with db.orm() as orm:
        found = orm.execute(statement.options(with_loader_criteria(HermesSession, criteria))).all()
    assert {row[0]: row.input_tokens for row in found} == {row[0]: row.own for row in found} == expected


COMPARISONS = [
    (a_join_in_a_subquery, 120),
    (objects_with_an_eager_relationship, 40),
    (usage_under_conditions_and_loader_criteria, 40),
]


def run(db, compare, seeds):
    with db.orm() as orm:
        loaded = {model: sorted(orm.scalars(select(model)), key=repr) for model in VALUES}
        for seed in range(seeds):
            print("Seed", seed)
            compare(db, loaded, Questions(seed, loaded))


@pytest.mark.parametrize(("compare", "seeds"), COMPARISONS)
@pytest.mark.slow
def test_sql_and_python_give_the_same_answer(tmp_path, compare, seeds):
    cli("backup", "--demo", tmp_path / "state.db")
    with hermes_orm.open(tmp_path) as db:
        run(db, compare, seeds)
