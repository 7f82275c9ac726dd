"""Finds the keys that begin with their issuer's prefix."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import groupby

from .secret import Secret, looks_random

_ALPHANUMERIC = r"[A-Za-z0-9]{10,}"
_WITH_DASHES = r"[\w-]{10,}"
_WITH_DOTS = r"[\w.-]{10,}"

# Each row has the marker's kind, its prefixes, and a pattern for the start of the key's body (what follows the prefix).
# If two prefixes match, as sk- and sk-ant- do, the longer one is used.
_KINDS = (
    ("1password-token", "ops_", r"[\w+/-]{20,}"),
    ("agentmail-key", "am_", _WITH_DASHES),
    ("anthropic-key", "sk-ant-", _WITH_DASHES),
    ("aws-key", "AKIA ASIA", r"[A-Z0-9]{16}(?![A-Za-z0-9])"),
    ("browserbase-key", "bb_live_ bb_test_", _WITH_DASHES),
    ("byterover-key", "brv_", _ALPHANUMERIC),
    ("cerebras-key", "csk-", _WITH_DASHES),
    ("digitalocean-token", "dop_v1_ doo_v1_ dor_v1_", _ALPHANUMERIC),
    ("docker-token", "dckr_pat_", _WITH_DASHES),
    ("elevenlabs-key", "sk_", _WITH_DASHES),
    ("encrypted-token", "gAAAA", r"[\w=-]{20,}"),
    ("exa-key", "exa_", _ALPHANUMERIC),
    ("fal-key", "fal_", _WITH_DASHES),
    ("firecrawl-key", "fc-", _ALPHANUMERIC),
    ("fireworks-key", "fw_ fw- fpk_", _ALPHANUMERIC),
    ("github-token", "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", r"\w{10,}"),
    ("gitlab-token", "glagent- glcbt- gldt- glffct- glft- glimt- gloas- glpat- glptt- glrt- glrtr-", _WITH_DOTS),
    ("gitlab-token", "glsoat- glwt- GR1348941", _WITH_DOTS),
    ("google-key", "AIza", r"[\w-]{30,}"),
    ("google-token", "ya29. GOCSPX-", _WITH_DOTS),
    ("groq-key", "gsk_", _ALPHANUMERIC),
    ("hindsight-key", "hsk- hsk_", _WITH_DASHES),
    ("huggingface-token", "hf_", _ALPHANUMERIC),
    ("jwt", "eyJ", _WITH_DASHES),
    ("langfuse-key", "pk-lf-", _WITH_DASHES),
    ("linear-key", "lin_api_", _ALPHANUMERIC),
    ("matrix-token", "syt_", _WITH_DASHES),
    ("mem0-key", "mem0_ m0-", _ALPHANUMERIC),
    ("notion-token", "ntn_", _ALPHANUMERIC),
    ("npm-token", "npm_", _ALPHANUMERIC),
    ("nvidia-key", "nvapi-", _WITH_DASHES),
    ("openai-key", "sk-", _WITH_DOTS),
    ("openrouter-key", "sk-or-", _WITH_DASHES),
    ("perplexity-key", "pplx-", _ALPHANUMERIC),
    ("pypi-token", "pypi-", _WITH_DASHES),
    ("replicate-token", "r8_", _ALPHANUMERIC),
    ("retaindb-key", "retaindb_", _ALPHANUMERIC),
    ("sendgrid-key", "SG.", _WITH_DOTS),
    ("slack-token", "xoxa- xoxb- xoxc- xoxe- xoxp- xoxr- xoxs- xapp-", _WITH_DASHES),
    ("stripe-key", "sk_live_ sk_test_ rk_live_ rk_test_ whsec_", r"\w{10,}"),
    ("tailscale-key", "tskey-", _WITH_DASHES),
    ("tavily-key", "tvly-", _WITH_DASHES),
    ("xai-key", "xai-", _WITH_DASHES),
)
_RULES = {prefix: (kind, re.compile(rest, re.ASCII)) for kind, prefixes, rest in _KINDS for prefix in prefixes.split()}
# Identifiers in source code begin with these prefixes too. So, as in Hermes, a body that does not look random counts as
# a key only if it is one long run of letters and digits.
_ALSO_IN_CODE = {
    "am_": re.compile(_ALPHANUMERIC),
    **dict.fromkeys(("fpk_", "fw-", "fw_", "m0-", "ops_", "xai-"), re.compile(r"[A-Za-z0-9]{30,}")),
}
_ANY_PREFIX = re.compile("|".join(map(re.escape, sorted(_RULES, key=len, reverse=True))))

# A key does not begin inside a word. It can follow an escape of JSON or of a URL, or a terminal's colour code.
_WORD_START = re.compile(
    r"(?<![A-Za-z0-9]) | (?<=\\[A-Za-z]) | (?<=\\u[0-9A-Fa-f]{4}) | (?<=\\x[0-9A-Fa-f]{2}) | (?<=%[0-9A-F]{2})"
    r"| (?<=\[[mK]) | (?<=[\[;]\dm) | (?<=[\[;]\d\dm) | (?<=;\d\d\dm)",
    re.VERBOSE,
)
_LONG_RUN = re.compile(r"[A-Za-z0-9]{16}|\d{10}")
_BASE64_BEFORE = re.compile(r"[A-Za-z0-9+/]{23}[+/]")

# Copying a key from a web page or a terminal can put invisible characters inside it.
_INVISIBLE = r"\x00-\x08\x0b\x0c\x0e-\x1f\x7f\u200b-\u200f\u2028-\u202f\u2060\ufeff"
_BREAKS = re.compile(rf"[{_INVISIBLE}\t\r\n]|\\+[nrt]")
# A line break in the first ten characters of the body, where a terminal may have wrapped the key.
_WRAPPED = r"(?:[\w-]{0,9}(?:[\t\r\n]|\\{1,8}[nrt]){1,2}(?=[A-Za-z0-9]{4})(?![\w-]*=))?"
# The whole body, to the end of its word. If the marker replaced less, part of the key would stay visible.
_REST = re.compile(rf"{_WRAPPED}[\w-]*(?:(?:=*\.|=+|[{_INVISIBLE}]+)[\w-]+)*=*", re.ASCII)
_REST_IN_BASE64 = re.compile(r"[\w+/=-]*", re.ASCII)
# Only this many characters after a prefix are read to decide whether it begins a key.
_SAMPLE_LENGTH = 120


def _searches() -> Iterator[tuple[str, re.Pattern[str]]]:
    """Yield each anchor character with a pattern that finds it, and then looks back for the start of a prefix."""
    # Every prefix contains one of these characters.
    anchors = "_-.JAR"
    heads = {next(prefix[: prefix.index(anchor) + 1] for anchor in anchors if anchor in prefix) for prefix in _RULES}
    for anchor in anchors:
        ending_here = sorted((head for head in heads if head.endswith(anchor)), key=len, reverse=True)
        # A lookbehind must have a fixed length, so there is one for each length. Its empty group marks where the prefix
        # begins.
        lookbehinds = [f"(?<=()(?:{'|'.join(map(re.escape, group))}))" for _, group in groupby(ending_here, len)]
        # The lookahead quickly rejects short words, lines of dashes, and the runs of "A" in base64 images.
        ahead = rf"(?![{anchor}]{{8}})(?=[\w.=+/\\\t\r\n{_INVISIBLE}-]{{10}})"
        yield anchor, re.compile(f"{re.escape(anchor)}{ahead}(?:{'|'.join(lookbehinds)})", re.ASCII)


_SEARCHES = tuple(_searches())


def prefixed_keys(text: str) -> Iterator[Secret]:
    for anchor, search in _SEARCHES:
        if anchor not in text:
            continue
        position = 0
        while hit := search.search(text, position):
            start, position = hit.start(hit.lastindex or 0), hit.end()
            if not (_WORD_START.match(text, start) and (prefix := _ANY_PREFIX.match(text, start))):
                continue
            kind, rule = _RULES[prefix[0]]
            rest = _REST_IN_BASE64 if kind == "1password-token" else _REST
            sample = _BREAKS.sub(
                "", text[prefix.end() : _end_of(rest, text, prefix.end(), prefix.end() + _SAMPLE_LENGTH)]
            )
            if not (body_match := rule.match(sample)):
                continue
            if not (
                _LONG_RUN.search(body_match[0]) or looks_random(body_match[0]) or _is_whole_word(text, prefix, rule)
            ):
                # Skip the first part of the sample. If a real key began there, the sample would have looked random.
                position += max(0, body_match.end() - _SAMPLE_LENGTH // 3)
            elif not (prefix[0].isalnum() and "." not in sample and _is_inside_base64(text, start)):
                position = _end_of(rest, text, prefix.end(), len(text))
                yield Secret(start, position, kind)


def _is_whole_word(text: str, prefix: re.Match[str], rule: re.Pattern[str]) -> bool:
    """Whether the key is a word of its own, and not part of an identifier or a path.

    This finds keys that a person chose, such as ``sk-mylocalproxy``, which do not look random.
    """
    if text[prefix.start() - 1 : prefix.start()] in ("_", "-", "/"):
        return False
    body = _ALSO_IN_CODE.get(prefix[0], rule).match(text, prefix.end(), prefix.end() + _SAMPLE_LENGTH)
    return body is not None and (len(body[0]) == _SAMPLE_LENGTH or text[body.end() : body.end() + 1] not in ("_", "-"))


def _end_of(rest: re.Pattern[str], text: str, start: int, stop: int) -> int:
    found = rest.match(text, start, stop)
    return found.end() if found else start


def _is_inside_base64(text: str, position: int) -> bool:
    """Whether base64 text comes before ``position``. A large image contains prefixes such as AKIA by chance."""
    before = _BASE64_BEFORE.fullmatch(text, max(0, position - 24), position)
    return before is not None and looks_random(before[0])
