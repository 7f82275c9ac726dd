"""The report counts calls partly in SQL. It must agree with ToolCall, whatever the cells hold."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import func, select

from hermes_orm import ToolCall
from hermes_orm.queries._call_counts import call_counts
from hermes_orm.queries._period import Period

from ..support import calls, message, rows, session

ONE = calls(("c", "ls"))
WRAPPED = {"name": "tool_call", "arguments": json.dumps({"calls": [{"name": "ls"}, {"name": "rm"}]})}


def counted(db):
    with db.engine.connect() as connection:
        return call_counts(connection, Period.of(None, None, None))


def nested(depth):
    return ONE.replace('"{}"', "[" * depth + "]" * depth)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        pytest.param(calls(("a", "ls"), ("b", "rm"), ("c", "ls")), {"ls": 2, "rm": 1}, id="ordinary"),
        pytest.param(calls(*[("c", "ls")] * 9), {"ls": 9}, id="many"),
        pytest.param(json.dumps([{"function": WRAPPED}]), {"ls": 1, "rm": 1}, id="wrapper"),
        pytest.param(json.dumps([{"function": WRAPPED}]).replace("_", "\\u005f"), {"ls": 1, "rm": 1}, id="escaped"),
        pytest.param('[{"function": {"name": "ls"}}, {"name": "rm"}, 3]', {"ls": 1, "rm": 1}, id="mixed"),
        pytest.param(calls(("c", 7)), {None: 1}, id="unnamed"),
        pytest.param(calls(("c", "l\ud800s")), {"l\ufffds": 1}, id="surrogate"),
        pytest.param(ONE.replace("ls", "l\udcffs"), {"l\ufffds": 1}, id="invalid-utf-8"),
        pytest.param(json.dumps(ONE), {"ls": 1}, id="encoded-twice"),
        pytest.param(ONE.encode(), {"ls": 1}, id="blob"),
        pytest.param(ONE[:-1], {}, id="cut-short"),
        pytest.param(ONE + "\0]", {}, id="text-after-nul"),
        pytest.param(nested(190), {"ls": 1}, id="deep"),
        pytest.param(nested(210), {}, id="too-deep"),
    ],
)
def test_each_shape_of_cell(opened, cell, expected):
    assert counted(opened(session("a") + message("a", "assistant", tool_calls=cell))) == expected


names = st.sampled_from(["ls", "rm", "", "tool_call", "é\n", None, 1, ["ls"]])
functions = st.fixed_dictionaries({"name": names}) | st.sampled_from([WRAPPED, {}, "ls"])
entries = st.fixed_dictionaries({"id": st.sampled_from("cd"), "function": functions}) | functions
cells = (st.lists(entries, max_size=3) | entries).map(json.dumps) | st.just(ONE) | st.text(max_size=4)


@given(st.lists(st.tuples(st.sampled_from(["assistant", "user"]), cells, st.integers(1, 2)), max_size=8))
def test_it_agrees_with_the_model(opened, stored):
    script = "".join(message("a", role, tool_calls=cell, timestamp=time) for role, cell, time in stored * 2)
    with opened(session("a") + script) as db:
        assert counted(db) == dict(rows(db, select(ToolCall.name, func.count()).group_by(ToolCall.name)))
