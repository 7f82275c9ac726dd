"""The dated rates that the package genai-prices ships."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from ..decoding.times import to_datetime
from ..errors import MissingExtra
from .rates import Rates

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

# Hermes' names for the providers that genai-prices does not recognise by itself.
_PROVIDER_IDS = {
    "azure-foundry": "azure",
    "kimi-coding": "moonshotai",
    "kimi-coding-cn": "moonshotai",
    "minimax-cn": "minimax",
    "minimax-oauth": "minimax",
    "xai-oauth": "x-ai",
}
_LOCAL_PROVIDERS = ("llama.cpp", "llamacpp", "lmstudio", "local", "ollama", "vllm")
# Nobody can run these at home, so their maker's rates hold through a proxy too. Other names might be local.
_HOSTED_ONLY = {
    "anthropic": re.compile(r"claude-"),
    "google": re.compile(r"gemini-"),
    "openai": re.compile(r"gpt-[3-9]|chatgpt-|codex-|o[1-9](-|$)"),
    "x-ai": re.compile(r"grok-"),
}


class PublishedPrices:
    def __init__(self) -> None:
        try:
            # The package's current snapshot may be one that the program has downloaded. This is the shipped one.
            from genai_prices.data import providers
            from genai_prices.data_snapshot import find_provider_by_id
        except ImportError as error:
            raise MissingExtra("The published price list", "prices") from error
        self._providers, self._find_provider = providers, find_provider_by_id
        self._models: dict[tuple[str, str], ModelInfo | None] = {}
        self._rates: dict[int, Rates | None] = {}

    def rates(self, model: str, provider: str, began: float | None) -> Rates | None:
        if (model, provider) not in self._models:
            self._models[model, provider] = self._find(model.lower(), provider.lower())
        found = self._models[model, provider]
        if found is None:
            return None
        if not isinstance(found.prices, list):
            price = found.prices
        elif found.prices and (moment := to_datetime(began)):
            price = found.get_prices(moment)
        else:
            return None
        if id(price) not in self._rates:  # A price cannot be hashed, and lives as long as its module.
            self._rates[id(price)] = _rates_of(price, free=found.id.endswith(":free"))
        return self._rates[id(price)]

    def _find(self, model: str, provider: str) -> ModelInfo | None:
        if provider in _LOCAL_PROVIDERS:
            return None
        bare = model.rpartition("/")[2]
        places: list[tuple[str, str]] = []
        if not provider and "/" in model:  # Old sessions name no provider, and OpenRouter was Hermes' default.
            places.append(("openrouter", model))
        elif provider and not provider.startswith("custom"):
            seller = _PROVIDER_IDS.get(provider, provider)
            places += [(seller, model), (seller, bare)]
        # This also serves a session that changed its model, and kept the name of its first provider.
        places += [(maker, bare) for maker, names in _HOSTED_ONLY.items() if names.match(bare)]
        for seller, name in places:
            listed = self._find_provider(self._providers, seller)
            if listed and (found := listed.find_model(name, all_providers=self._providers)):
                return found
        return None


def _rates_of(price: ModelPrice, free: bool) -> Rates | None:
    plain = _base_tier(price.input_mtok)
    if plain is None:  # An entry without rates for tokens can also be billed in another way.
        return Rates(0.0, 0.0, 0.0, 0.0) if free else None
    read, write = _base_tier(price.cache_read_mtok), _base_tier(price.cache_write_mtok)
    # In this list cached tokens are part of the input, so without a rate of their own they cost the same.
    return Rates(
        plain, _base_tier(price.output_mtok), plain if read is None else read, plain if write is None else write
    )


def _base_tier(rate: Any) -> float | None:
    """Higher tiers go by the size of one request, which a session's sum does not tell."""
    return None if rate is None else float(getattr(rate, "base", rate))
