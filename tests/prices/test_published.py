"""The published list. Rates are asked for days long past, which a newer list does not change."""

import socket
import sys

import pytest

from hermes_orm.errors import MissingExtra
from hermes_orm.prices import Rates, load_prices

MAY, JULY = 1746057600, 1751328000  # The first of each month in 2025.
SONNET = Rates(3, 15, 0.3, 3.75)


@pytest.fixture
def published(monkeypatch):
    pytest.importorskip("genai_prices")
    monkeypatch.delattr(socket, "socket")
    return load_prices("published")


@pytest.mark.parametrize(
    ("model", "provider"),
    [
        ("claude-sonnet-4-20250514", "anthropic"),
        ("Claude-Sonnet-4-20250514", ""),
        ("claude-sonnet-4-20250514", "openai"),
        ("anthropic/claude-sonnet-4", "openrouter"),
        ("anthropic/claude-sonnet-4", "anthropic"),
        ("anthropic/claude-sonnet-4", ""),
        ("anthropic/claude-sonnet-4", "custom"),
    ],
)
def test_a_hosted_model_is_priced_however_it_was_reached(published, model, provider):
    assert published.rates(model, provider, JULY) == SONNET


@pytest.mark.parametrize(
    ("model", "provider"),
    [
        ("gpt-5.3-codex", "openai-codex"),
        ("deepseek/deepseek-r1", "openrouter"),
        ("deepseek/deepseek-r1", ""),
        ("MiniMax-M2", "minimax-oauth"),
    ],
)
def test_hermes_names_for_providers_are_known(published, model, provider):
    assert published.rates(model, provider, JULY).cost(1, 1, 1, 1) > 0


@pytest.mark.parametrize(
    ("model", "provider"),
    [
        ("qwen3-32b", "custom"),
        ("qwen3-32b", ""),
        ("qwen/qwen3-32b", "custom"),
        ("deepseek-r1:14b", ""),
        ("openai/gpt-oss-20b", "custom:openai-compatible"),
        ("gpt-4.1", "lmstudio"),
        ("unknown", ""),
        ("no-such-model", "anthropic"),
    ],
)
def test_local_and_unknown_models_stay_unpriced(published, model, provider):
    assert published.rates(model, provider, JULY) is None


def test_rates_are_those_of_the_day(published):
    assert [published.rates("o3", "openai", began).output for began in (MAY, JULY)] == [40, 8]
    assert published.rates("o3", "openai", None) is None


def test_a_large_sum_is_priced_at_the_base_tier(published):
    assert published.rates("gemini-2.5-pro", "gemini", JULY).cost(2_000_000, 0, 0, 0) == 2.5


def test_cached_tokens_without_a_rate_of_their_own_cost_as_input(published):
    assert published.rates("gpt-4.1", "openai", JULY) == Rates(2, 8, 0.5, 2)


def test_a_free_model_costs_nothing(published):
    assert published.rates("deepseek/deepseek-r1:free", "openrouter", JULY) == Rates(0, 0, 0, 0)


def test_without_the_extra_the_error_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "genai_prices.data", None)
    with pytest.raises(MissingExtra, match=r"\[prices\]"):
        load_prices("published")
