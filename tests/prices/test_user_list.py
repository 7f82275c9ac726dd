"""A user's price list: which row applies, and what the tokens then cost."""

from datetime import date, datetime
from decimal import Decimal

import pytest

from hermes_orm.errors import BadInput
from hermes_orm.facts.pricing import Pricing
from hermes_orm.prices import Rates, load_prices

MARCH = 1772323200  # 2026-03-01 00:00 UTC


def input_rate(rows, model="m", provider="", began=MARCH):
    rates = load_prices(rows).rates(model, provider, began)
    return rates and rates.input


def test_each_kind_of_token_has_its_rate():
    assert Rates(3, 15, 0.3, 3.75).cost(1000, 200, 50_000, 4000) == pytest.approx(0.036)


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [((500_000, 9, 0, 0), 1.0), ((1, 1, 1, 0), None), ((1, 1, 0, 1), None), ((0, 0, 0, 0), 0.0)],
)
def test_a_blank_rate_matters_only_where_it_has_tokens(tokens, expected):
    assert Rates(input=2, output=0).cost(*tokens) == expected


@pytest.mark.parametrize(
    ("pattern", "model", "matches"),
    [
        ("GPT-4.1", "gpt-4.1", True),
        ("gpt-*", "GPT-4.1", True),
        ("gpt-4.1", "gpt-4.1-mini", False),
        ("gpt-4.?", "gpt-4x1", False),
        ("o?", "o3", True),
        ("o?", "o3-mini", False),
        ("claude-*", "anthropic/claude-x", False),
        ("*claude-*", "anthropic/claude-x", True),
        ("*opus[1m]", "claude-opus[1m]", True),
        ("*opus[1m]", "claude-opus1", False),
    ],
)
def test_only_stars_and_question_marks_are_special(pattern, model, matches):
    assert input_rate([{"model": pattern, "input": 1}], model) == (1 if matches else None)


def test_the_last_matching_row_wins_and_each_provider_has_its_own_answer():
    prices = load_prices(iter([{"model": "*", "input": 1}, {"model": "m", "provider": "Custom*", "input": 2}]))
    asked = [("m", "custom:lab"), ("m", "openai"), ("m", ""), ("n", "custom"), ("m", "custom:lab")]
    assert [prices.rates(*names, None).input for names in asked] == [2, 1, 1, 1, 2]


@pytest.mark.parametrize("since", ["2026-03-01", "2026-03", date(2026, 3, 1), datetime(2026, 3, 1)])
@pytest.mark.parametrize(("began", "expected"), [(MARCH - 1, 1), (MARCH, 2), (None, None)])
def test_a_dated_row_is_in_force_from_midnight_utc(since, began, expected):
    rows = [{"model": "m", "input": 1}, {"model": "m", "since": since, "input": 2}]
    assert input_rate(rows, began=began) == expected


def test_usage_before_the_first_date_has_no_rates():
    assert input_rate([{"model": "m", "since": "2026-03-02", "input": 2}]) is None


@pytest.mark.parametrize("rate", [2.5, Decimal("2.50"), "$2.50", "2.5 USD", "25e-1"])
def test_a_rate_can_be_any_kind_of_number(rate):
    assert input_rate([{"Model": "m", "Input": rate, "output": None, "notes": "ours"}]) == 2.5


@pytest.mark.parametrize(
    ("prices", "message"),
    [
        ({"model": "m", "input": 1}, "type dict"),
        (3, "type int"),
        (type("Frame", (), {"columns": []})(), "data frame"),
        ([("m", 1)], "row 1: it is of type tuple"),
        ([{"model": "m", "input": 1}, {"model": "m", "ouput": 1}], "row 2: 'ouput' .* Rename it to output"),
        ([{"model": "m", "input": True}], "not a number"),
        ([{"model": "m", "input": float("inf")}], "not a number"),
        ([{"model": "m", "input": -1}], "negative"),
        ([{"model": ["m"], "input": 1}], "no name"),
        ([{"model": "m", "input": 1, "since": MARCH}], "YYYY-MM-DD"),
    ],
)
def test_faulty_mappings_are_refused_at_once(prices, message):
    with pytest.raises(BadInput, match=message):
        load_prices(prices)


def test_the_digest_changes_with_the_rates_and_not_with_their_spelling():
    def digest(rate, reprice=False):
        return Pricing(load_prices([{"model": "m", "input": rate}]), reprice).digest

    assert digest(2.5) == digest("$2.50")
    assert len({digest(2.5), digest(2.6), digest(2.5, reprice=True)}) == 3
