"""Finds the keys that begin with their issuer's prefix."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import groupby

from .found import Secret, is_opaque

_PLAIN = r"[A-Za-z0-9]{10,}"
_MIXED = r"[\w-]{10,}"
_DOTTED = r"[\w.-]{10,}"

# Each kind, its prefixes, and how the rest begins. Where two prefixes fit, the longer one decides.
_KINDS = (
    ("1password-token", "ops_", r"[\w+/-]{20,}"),
    ("agentmail-key", "am_", _MIXED),
    ("anthropic-key", "sk-ant-", _MIXED),
    ("aws-key", "AKIA ASIA", r"[A-Z0-9]{16}(?![A-Za-z0-9])"),
    ("browserbase-key", "bb_live_ bb_test_", _MIXED),
    ("byterover-key", "brv_", _PLAIN),
    ("cerebras-key", "csk-", _MIXED),
    ("digitalocean-token", "dop_v1_ doo_v1_ dor_v1_", _PLAIN),
    ("docker-token", "dckr_pat_", _MIXED),
    ("elevenlabs-key", "sk_", _MIXED),
    ("encrypted-token", "gAAAA", r"[\w=-]{20,}"),
    ("exa-key", "exa_", _PLAIN),
    ("fal-key", "fal_", _MIXED),
    ("firecrawl-key", "fc-", _PLAIN),
    ("fireworks-key", "fw_ fw- fpk_", _PLAIN),
    ("github-token", "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", r"\w{10,}"),
    ("gitlab-token", "glagent- glcbt- gldt- glffct- glft- glimt- gloas- glpat- glptt- glrt- glrtr-", _DOTTED),
    ("gitlab-token", "glsoat- glwt- GR1348941", _DOTTED),
    ("google-key", "AIza", r"[\w-]{30,}"),
    ("google-token", "ya29. GOCSPX-", _DOTTED),
    ("groq-key", "gsk_", _PLAIN),
    ("hindsight-key", "hsk- hsk_", _MIXED),
    ("huggingface-token", "hf_", _PLAIN),
    ("jwt", "eyJ", _MIXED),
    ("langfuse-key", "pk-lf-", _MIXED),
    ("linear-key", "lin_api_", _PLAIN),
    ("matrix-token", "syt_", _MIXED),
    ("mem0-key", "mem0_ m0-", _PLAIN),
    ("notion-token", "ntn_", _PLAIN),
    ("npm-token", "npm_", _PLAIN),
    ("nvidia-key", "nvapi-", _MIXED),
    ("openai-key", "sk-", _DOTTED),
    ("openrouter-key", "sk-or-", _MIXED),
    ("perplexity-key", "pplx-", _PLAIN),
    ("pypi-token", "pypi-", _MIXED),
    ("replicate-token", "r8_", _PLAIN),
    ("retaindb-key", "retaindb_", _PLAIN),
    ("sendgrid-key", "SG.", _DOTTED),
    ("slack-token", "xoxa- xoxb- xoxc- xoxe- xoxp- xoxr- xoxs- xapp-", _MIXED),
    ("stripe-key", "sk_live_ sk_test_ rk_live_ rk_test_ whsec_", r"\w{10,}"),
    ("tailscale-key", "tskey-", _MIXED),
    ("tavily-key", "tvly-", _MIXED),
    ("xai-key", "xai-", _MIXED),
)
_RULES = {prefix: (kind, re.compile(rest, re.ASCII)) for kind, prefixes, rest in _KINDS for prefix in prefixes.split()}
# Names in code begin with these too. So, as in Hermes, what does not look random must be one run of letters.
_ALSO_IN_CODE = {
    "am_": re.compile(_PLAIN),
    **dict.fromkeys(("fpk_", "fw-", "fw_", "m0-", "ops_", "xai-"), re.compile(r"[A-Za-z0-9]{30,}")),
}
_ANY_PREFIX = re.compile("|".join(map(re.escape, sorted(_RULES, key=len, reverse=True))))

# A key does not begin inside a word. It can follow an escape of JSON or of a URL, or a terminal's colour code.
_AT_A_START = re.compile(
    r"(?<![A-Za-z0-9]) | (?<=\\[A-Za-z]) | (?<=\\u[0-9A-Fa-f]{4}) | (?<=\\x[0-9A-Fa-f]{2}) | (?<=%[0-9A-F]{2})"
    r"| (?<=\[[mK]) | (?<=[\[;]\dm) | (?<=[\[;]\d\dm) | (?<=;\d\d\dm)",
    re.VERBOSE,
)
_LONG_RUN = re.compile(r"[A-Za-z0-9]{16}|\d{10}")
_BASE64_BEFORE = re.compile(r"[A-Za-z0-9+/]{23}[+/]")

# Copying from a page or a terminal can put these inside a key. So can wrapping, which we undo just after the prefix.
_UNSEEN = r"\x00-\x08\x0b\x0c\x0e-\x1f\x7f\u200b-\u200f\u2028-\u202f\u2060\ufeff"
_BREAKS = re.compile(rf"[{_UNSEEN}\t\r\n]|\\+[nrt]")
_WRAPPED = r"(?:[\w-]{0,9}(?:[\t\r\n]|\\{1,8}[nrt]){1,2}(?=[A-Za-z0-9]{4})(?![\w-]*=))?"
# A key goes to the end of its word, since a marker before a tail would only make it look handled.
_REST = re.compile(rf"{_WRAPPED}[\w-]*(?:(?:=*\.|=+|[{_UNSEEN}]+)[\w-]+)*=*", re.ASCII)
_REST_IN_BASE64 = re.compile(r"[\w+/=-]*", re.ASCII)
_JUDGED = 120  # So many characters after a prefix tell whether it begins a key.


def _searches() -> Iterator[tuple[str, re.Pattern[str]]]:
    """For each sign, a search that stops at it, and looks back for the beginning of a prefix."""
    signs = "_-.JAR"  # Every prefix holds one of these.
    heads = {next(prefix[: prefix.index(sign) + 1] for sign in signs if sign in prefix) for prefix in _RULES}
    for sign in signs:
        ending_here = sorted((head for head in heads if head.endswith(sign)), key=len, reverse=True)
        # Python can look back only by a fixed length. The empty group marks where the prefix begins.
        looks = [f"(?<=()(?:{'|'.join(map(re.escape, alike))}))" for _, alike in groupby(ending_here, len)]
        # This passes quickly over short words, ruled lines, and the zeros of an image.
        ahead = rf"(?![{sign}]{{8}})(?=[\w.=+/\\\t\r\n{_UNSEEN}-]{{10}})"
        yield sign, re.compile(f"{re.escape(sign)}{ahead}(?:{'|'.join(looks)})", re.ASCII)


_SEARCHES = tuple(_searches())


def prefixed_keys(text: str) -> Iterator[Secret]:
    for sign, search in _SEARCHES:
        if sign not in text:
            continue
        position = 0
        while hit := search.search(text, position):
            start, position = hit.start(hit.lastindex or 0), hit.end()
            if not (_AT_A_START.match(text, start) and (prefix := _ANY_PREFIX.match(text, start))):
                continue
            kind, rule = _RULES[prefix[0]]
            rest = _REST_IN_BASE64 if kind == "1password-token" else _REST
            beginning = _BREAKS.sub("", text[prefix.end() : _end_of(rest, text, prefix.end(), prefix.end() + _JUDGED)])
            if not (fitting := rule.match(beginning)):
                continue
            if not (_LONG_RUN.search(fitting[0]) or is_opaque(fitting[0]) or _stands_alone(text, prefix, rule)):
                # A key that began early in this stretch would have made it look random.
                position += max(0, fitting.end() - _JUDGED // 3)
            elif not (prefix[0].isalnum() and "." not in beginning and _is_inside_base64(text, start)):
                position = _end_of(rest, text, prefix.end(), len(text))
                yield Secret(start, position, kind)


def _stands_alone(text: str, prefix: re.Match[str], rule: re.Pattern[str]) -> bool:
    """A key that someone chose need not look random. But then it is a whole word, and no part of a name or a path."""
    if text[prefix.start() - 1 : prefix.start()] in ("_", "-", "/"):
        return False
    body = _ALSO_IN_CODE.get(prefix[0], rule).match(text, prefix.end(), prefix.end() + _JUDGED)
    return body is not None and (len(body[0]) == _JUDGED or text[body.end() : body.end() + 1] not in ("_", "-"))


def _end_of(rest: re.Pattern[str], text: str, start: int, stop: int) -> int:
    found = rest.match(text, start, stop)
    return found.end() if found else start


def _is_inside_base64(text: str, position: int) -> bool:
    """An image holds every short run of letters somewhere."""
    before = _BASE64_BEFORE.fullmatch(text, max(0, position - 24), position)
    return before is not None and is_opaque(before[0])
