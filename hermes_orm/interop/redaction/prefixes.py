"""Finds the keys that begin with their issuer's prefix."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import groupby

from .found import Secret

_PLAIN = r"[A-Za-z0-9]{16,}"
_MIXED = r"[\w-]{16,}"  # Names in code look like this too, so such a key must also look random.
_DOTTED = r"[\w-]{16,}(?:\.[\w-]{16,}){0,3}"

# Each kind, its prefixes, and what follows them. Where two prefixes fit, the longer one decides.
_KINDS = (
    ("agentmail-key", "am_", _MIXED),
    ("anthropic-key", "sk-ant-", _MIXED),
    ("aws-key", "AKIA ASIA", r"[A-Z0-9]{16}(?![A-Za-z0-9])"),
    ("browserbase-key", "bb_live_ bb_test_", _MIXED),
    ("byterover-key", "brv_", _PLAIN),
    ("cerebras-key", "csk-", _MIXED),
    ("digitalocean-token", "dop_v1_ doo_v1_ dor_v1_", _PLAIN),
    ("docker-token", "dckr_pat_", _MIXED),
    ("elevenlabs-key", "sk_", _MIXED),
    ("encrypted-token", "gAAAAA", r"(?<![+/]gAAAAA)[\w-]{90,}={0,2}"),  # After + or / it is part of an image.
    ("exa-key", "exa_", _PLAIN),
    ("fal-key", "fal_", _MIXED),
    ("firecrawl-key", "fc-", _PLAIN),
    ("fireworks-key", "fw_ fw- fpk_", _PLAIN),
    ("github-token", "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", r"\w{16,}"),
    ("gitlab-token", "glpat- gldt- glrt- glptt-", _DOTTED),
    ("google-key", "AIza", r"[\w-]{30,45}(?![\w+-])"),
    ("google-token", "ya29. GOCSPX-", r"(?:c\.)?" + _DOTTED),
    ("groq-key", "gsk_", _PLAIN),
    ("hindsight-key", "hsk- hsk_", _MIXED),
    ("huggingface-token", "hf_", _PLAIN),
    ("jwt", "eyJ", r"[A-Za-z0-9]{10,}\.[\w=-]{2,}(?:\.[\w=-]*){1,3}(?<!\.)"),
    ("linear-key", "lin_api_", _PLAIN),
    ("matrix-token", "syt_", _MIXED),
    ("mem0-key", "mem0_ m0-", _PLAIN),
    ("notion-token", "ntn_", _PLAIN),
    ("npm-token", "npm_", _PLAIN),
    ("nvidia-key", "nvapi-", _MIXED),
    ("openai-key", "sk-", _MIXED),
    ("openrouter-key", "sk-or-", _MIXED),
    ("perplexity-key", "pplx-", _PLAIN),
    ("pypi-token", "pypi-", _MIXED),
    ("replicate-token", "r8_", _PLAIN),
    ("retaindb-key", "retaindb_", _PLAIN),
    ("sendgrid-key", "SG.", _DOTTED),
    ("slack-token", "xoxa- xoxb- xoxc- xoxe- xoxp- xoxr- xoxs- xapp-", _MIXED),
    ("stripe-key", "sk_live_ sk_test_ rk_live_ rk_test_ whsec_", _PLAIN),
    ("tailscale-key", "tskey-", _MIXED),
    ("tavily-key", "tvly-", _MIXED),
    ("xai-key", "xai-", _MIXED),
)
_RULES = {prefix: (kind, re.compile(rest, re.ASCII)) for kind, prefixes, rest in _KINDS for prefix in prefixes.split()}
_ANY_PREFIX = re.compile("|".join(map(re.escape, sorted(_RULES, key=len, reverse=True))))

# A key does not begin inside a word. It can follow an escape of JSON or of a URL, or a terminal's colour code.
_AT_A_START = re.compile(
    r"(?<![A-Za-z0-9]) | (?<=\\[bfnrt]) | (?<=\\u[0-9A-Fa-f]{4}) | (?<=%[0-9A-F]{2}) | (?<=\[[mK])"
    r"| (?<=[\[;]\dm) | (?<=[\[;]\d\dm) | (?<=;\d\d\dm)",
    re.VERBOSE,
)
_LONG_RUN_OR_UUID = re.compile(r"[A-Za-z0-9]{16}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-")
_DIGIT = re.compile(r"\d")


def _searches() -> Iterator[tuple[str, re.Pattern[str]]]:
    """For each sign, a search that stops at it, and looks back for the beginning of a prefix."""
    signs = "_-.JA"  # Every prefix holds one of these.
    heads = {next(prefix[: prefix.index(sign) + 1] for sign in signs if sign in prefix) for prefix in _RULES}
    for sign in signs:
        ending_here = sorted((head for head in heads if head.endswith(sign)), key=len, reverse=True)
        # Python can look back only by a fixed length. The empty group marks where the prefix begins.
        looks = [f"(?<=()(?:{'|'.join(map(re.escape, alike))}))" for _, alike in groupby(ending_here, len)]
        ahead = rf"(?![{sign}]{{8}})(?=[\w.-]{{16}})"  # Passes quickly over ruled lines, and the zeros of an image.
        yield sign, re.compile(f"{re.escape(sign)}{ahead}(?:{'|'.join(looks)})", re.ASCII)


_SEARCHES = tuple(_searches())


def prefixed_keys(text: str) -> Iterator[Secret]:
    for sign, search in _SEARCHES:
        if sign not in text:
            continue
        position = 0
        while hit := search.search(text, position):
            start, position = hit.start(hit.lastindex or 0), hit.end()
            if _AT_A_START.match(text, start) and (prefix := _ANY_PREFIX.match(text, start)):
                kind, rule = _RULES[prefix[0]]
                if rest := rule.match(text, prefix.end()):
                    position = rest.end()
                    if _looks_random(rest[0]):
                        yield Secret(start, rest.end(), kind)


def _looks_random(text: str) -> bool:
    return bool(_LONG_RUN_OR_UUID.search(text) or (text.lower() != text != text.upper() and _DIGIT.search(text)))
