"""The published list. Rates are asked for days long past, which a newer list does not change."""

import socket
import sys
from datetime import datetime
from importlib.metadata import version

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


@pytest.mark.parametrize(
    ("model", "provider"),
    [
        ("claude-3.7-sonnet-reasoning-gemma3-12b", "custom"),
        ("claude-3.7-sonnet:latest", "custom"),
        ("someone/claude-3.7-sonnet", "custom"),
        ("claude-opus-4-8-turbo", "anthropic"),
        ("claude-opus-4-10", "anthropic"),
        ("anthropic/claude-sonnet-4.5:online", "openrouter"),
        ("gemini-2.5-pro-exp-03-25", "gemini"),
        ("my-gemini-1.5-pro", "vertex"),
        ("deepseek-r1-distill-llama-8b", "deepseek"),
        ("us.anthropic.claude-opus-4-8-tuned-v1:0", "bedrock"),
        pytest.param("gpt-oss-20b", "my-openai-server", id="a-provider-with-a-known-name-in-its-own"),
        pytest.param("deepseek-v4-pro", "azure-foundry", id="an-open-model-at-another-seller"),
        pytest.param("sonar", "perplexity", id="a-fee-for-each-request"),
    ],
)
def test_a_near_price_is_no_price(published, model, provider):
    assert published.rates(model, provider, JULY) is None


@pytest.mark.parametrize(
    ("model", "provider", "expected"),
    [
        ("anthropic/claude-opus-4.8-fast", "nous", (10, 50)),
        ("anthropic/claude-opus-4.8", "nous", (5, 25)),
        ("google/gemini-2.0-flash-exp:free", "nous", (0, 0)),
        ("claude-fable-5.1", "anthropic", (10, 50)),
        ("claude-fable-5.1", "vertex", (10, 50)),
        ("claude-opus-4-6[1m]", "anthropic", (5, 25)),
        ("claude-3-5-haiku-latest", "anthropic", (0.8, 4)),
        ("claude-sonnet-4-5@20250929", "vertex", (3, 15)),
        ("claude-3-5-sonnet-v2@20241022", "vertex", (3, 15)),
        ("gpt-5.4-900k", "openai-codex", (2.5, 15)),
        ("openai/gpt-6-sol-900k", "custom", (2, 10)),
        ("gpt-6-sol-pro", "openai-api", (2, 10)),
        ("gpt-5.4-pro", "openai-api", (30, 180)),
        ("gpt-4o-2024-05-13", "openai", (5, 15)),
        ("gemini-3.1-pro", "gemini", (2, 12)),
        ("models/gemini-2.5-pro-preview-05-06", "custom", (1.25, 10)),
        ("gemini-2.0-flash-001", "gemini", (0.1, 0.4)),
        ("global.anthropic.claude-sonnet-4-5-20250929-v1:0", "bedrock", (3, 15)),
        ("ca.anthropic.claude-opus-4.8", "bedrock", (5.5, 27.5)),
        ("us.amazon.nova-pro-v1:0", "bedrock", (0.8, 3.2)),
        ("accounts/fireworks/models/gpt-oss-120b", "fireworks", (0.15, 0.6)),
    ],
)
def test_each_spelling_of_a_model_has_that_models_rates(published, model, provider, expected):
    rates = published.rates(model, provider, JULY)
    assert (rates.input, rates.output) == expected


def test_every_entry_is_found_by_its_name_and_none_by_a_longer_one(published):
    from genai_prices.data import providers

    from hermes_orm.prices.published_names import find_model

    by_id = {seller.id: seller for seller in providers}
    for seller in map(by_id.get, ("anthropic", "aws", "deepseek", "google", "mistral", "openai")):
        for entry in seller.models:
            assert seller.find_model(entry.id) is not entry or find_model(by_id, entry.id, seller.id)[1] is entry
            assert published.rates(f"{entry.id}-distilled", seller.id, JULY) is None


@pytest.mark.parametrize(
    ("model", "moment", "expected"),
    [
        pytest.param("deepseek-v4-pro", "2026-09-01 02:00Z", 1.32, id="peak"),
        pytest.param("deepseek-v4-pro", "2026-09-01 04:00Z", 0.66, id="off-peak"),
        pytest.param("deepseek-v4-pro", "2026-09-05 02:00Z", 0.66, id="saturday"),
        pytest.param("deepseek-v4-pro", "2026-08-22 02:00Z", 1.32, id="before-weekends-were-cheap"),
        pytest.param("deepseek-v4-pro", "2026-06-01 02:00Z", 0.435, id="before-there-were-peak-hours"),
        pytest.param("deepseek-v4-flash", "2026-09-01 02:00Z", None, id="a-peak-rate-that-the-list-has-lost"),
    ],
)
def test_peak_rates_hold_only_when_they_were_charged(published, model, moment, expected):
    rates = published.rates(model, "deepseek", datetime.fromisoformat(moment).timestamp())
    assert (rates and rates.input) == expected


@pytest.mark.parametrize(("model", "peak"), [("deepseek-chat", 0.27), ("deepseek-reasoner", 0.55)])
def test_a_name_that_passed_to_another_model_has_the_rates_of_the_one_it_meant(published, model, peak):
    moments = ("2025-07-01 12:00Z", "2025-07-01 20:00Z", "2025-09-06 12:00Z", "2026-03-02 12:00Z", "2026-07-01 12:00Z")
    found = [published.rates(model, "deepseek", datetime.fromisoformat(moment).timestamp()) for moment in moments]
    between = [None, None] if version("genai-prices") == "0.4.1" else [0.56, 0.28]  # That list lacks V3.1 and V3.2.
    assert [rates and rates.input for rates in found] == [peak, 0.135, *between, 0.14]
    assert published.depends_on_time(model, "deepseek")
    assert published.rates(model, "deepseek", None) is None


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
