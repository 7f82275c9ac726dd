"""Finds a model in the published list, by the names that Hermes stored for the model and for its provider.

genai-prices itself matches any name that begins with, or contains, a name that it knows. But a longer name is usually
another product: a faster tier, a free one, or a local imitation. So we accept a match only if the two names differ by
no more than a vendor, a region, or a release suffix such as ``-20260115`` or ``-latest``.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

# For each provider's id in genai-prices, the other names that Hermes has for that provider.
_HERMES_NAMES = {
    "aws": "amazon-bedrock aws-bedrock bedrock",
    "azure": "azure-foundry",
    "github-copilot": "copilot copilot-acp",
    "google": "gemini google-ai-studio google-gemini google-gemini-cli google-vertex vertex vertex-ai",
    "meta": "meta-ai",
    "minimax": "minimax-cn minimax-oauth",
    "moonshotai": "kimi-coding kimi-coding-cn moonshot",
    "openai": "openai-api openai-codex",
    "together": "together-ai",
    "x-ai": "xai xai-oauth",
}
_PROVIDER_IDS = {name: provider_id for provider_id, names in _HERMES_NAMES.items() for name in names.split()}
_LOCAL_PROVIDERS = ("llama-cpp", "llama.cpp", "llamacpp", "lm-studio", "lmstudio", "local", "ollama", "vllm")
# Models that only their maker hosts. The maker's rates apply to them even if the provider is an unknown proxy. Any
# other model could be running on the user's own machine.
_HOSTED_ONLY = {
    "anthropic": re.compile(r"((.*/)?anthropic/)?claude-[^/]*"),
    "google": re.compile(r"((.*/)?(gemini|google|models)/)?gemini-[^/]*"),
    "openai": re.compile(r"((.*/)?openai/)?((gpt-[3-9]|chatgpt-|codex-|o[1-9]-)[^/]*|o[1-9])"),
    "x-ai": re.compile(r"((.*/)?x-?ai/)?grok-[^/]*"),
}
_LONGEST_NAME = 300  # Bedrock's resource names, the longest in use, have about half as many characters.

# This suffix asks for a larger context window from the same model.
_LARGER_WINDOW = re.compile(r"(-900k|\[1m\])$")
_REGION = r"(?:af|ap|apac|au|ca|eu|in|jp|me|sa|us|us-gov)\."
# Other spellings that Hermes prices as the same model. They are applied in turn, until a spelling is in the list.
_RESPELLINGS = (
    (re.compile(r"(claude-.*\d)\.(\d)"), r"\1-\2"),
    (re.compile(r"(gpt-[\d.]+-(?:luna|sol|terra))-pro$"), r"\1"),  # Longer reasoning, at the same rates.
    (re.compile(r"gemini-3\.1-pro$"), r"\g<0>-preview"),
    (re.compile(rf"^{_REGION}(?=anthropic\.)"), "us."),  # Bedrock has one rate for all regional profiles.
)
_REGION_PREFIX = re.compile(rf"^(?:global\.|regional\.|{_REGION})")
_DATE = r"20\d\d-?\d\d-?\d\d|\d\d-\d\d|\d\d-20\d\d|\d{4}"
_RELEASE_SUFFIX = re.compile(rf"(-latest|-preview)?([-@]({_DATE})|-00\d)?(-v\d:\d|-v1|-v\d@\d{{8}}|@default)?$")


def find_model(providers: Mapping[str, Provider], model: str, provider: str) -> tuple[str, ModelInfo] | None:
    """Return the id of the provider whose rates apply, and the model's entry in that provider's list."""
    model, provider = _LARGER_WINDOW.sub("", model.strip().lower()), provider.strip().lower()
    if provider in _LOCAL_PROVIDERS or len(model) > _LONGEST_NAME:
        return None
    for provider_id, name in _candidates(model, provider):
        if provider_id in providers:
            for spelling in _spellings(name):
                entry = providers[provider_id].find_model(spelling)
                if entry and _base_name(spelling) in map(_base_name, (entry.id, *_names_in(entry.match))):
                    return provider_id, entry
    return None


def _candidates(model: str, provider: str) -> Iterator[tuple[str, str]]:
    """Yield the pairs of a provider's id and a model name to look up, the most reliable first."""
    bare = model.rpartition("/")[2]
    if provider:
        provider_id = _PROVIDER_IDS.get(provider, provider)
        yield from ((provider_id, model), (provider_id, bare))
    elif "/" in model:  # Old sessions name no provider, and OpenRouter was Hermes' default.
        yield "openrouter", model
    # The maker's list also prices a session that switched to another model, but still names its first provider.
    for maker, names in _HOSTED_ONLY.items():
        if names.fullmatch(model):
            yield maker, bare
            if "/" in model:  # Only OpenRouter lists the tiers that it has named, such as -fast and :free.
                yield from (("openrouter", model), ("openrouter", bare))


def _spellings(name: str) -> Iterator[str]:
    yield name
    for pattern, replacement in _RESPELLINGS:
        name, changed = pattern.subn(replacement, name)
        if changed:
            yield name


def _base_name(name: str) -> str:
    """A name without its vendor, Bedrock's region, and the date or number of its release."""
    name = name.lower().rstrip("-@").rpartition("/")[2]
    return _RELEASE_SUFFIX.sub("", _REGION_PREFIX.sub("", name), count=1)


def _names_in(clause: object) -> Iterator[str]:
    """Yield the names in one of genai-prices' matching rules, including the rules nested in it."""
    for kind in ("equals", "starts_with", "ends_with", "contains"):
        if name := getattr(clause, kind, None):
            yield name
    for inner in (*getattr(clause, "or_", ()), *getattr(clause, "and_", ())):
        yield from _names_in(inner)
