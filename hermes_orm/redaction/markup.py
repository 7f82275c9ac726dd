"""Finds secrets in XML and HTML, as in ``<password>...</password>`` or ``<add key="ApiKey" value="..."/>``.

An attribute such as ``password="..."`` is an ordinary named value, which ``named_values`` finds.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from .named_values import QUOTE, secret_in_named_value
from .secret import Secret
from .secret_names import KEYWORDS, LONGEST_NAME

_KEYWORD = "(?i:{})".format("|".join(KEYWORDS))
_NAME = rf"(?=[\w.:-]{{0,{LONGEST_NAME}}}?{_KEYWORD})(?P<name>[\w.:-]{{1,{LONGEST_NAME}}}+)"
_SPACE = r"(?:\s|\\{1,8}[nrt]){0,200}+"  # Inside JSON, a line break is an escape.
# The text of an element. A closing tag is required, so that a placeholder in prose, as in "give <password> here", does
# not match.
_TEXT = rf"{_SPACE}(?:<!\[CDATA\[(?P<data>(?:(?!\]\]>|<!\[CDATA\[).)*+)\]\]>{_SPACE}|(?P<text>[^<]*+))<\\{{0,8}}/"
_VALUE_TAG = r"<(?i:(?:[\w-]{1,20}[:-])?value|string)>"
_NAMED_BY_TAG = re.compile(
    rf"<{_NAME}(?:\s[^<>]*+(?<!/))?>(?:{_SPACE}{_VALUE_TAG}(?P<nested>))?{_TEXT}(?(nested)|(?P=name))", re.DOTALL
)
# Matches <name>password</name><value>...</value>, as in Hadoop's settings, web.xml and Apple's property lists.
_NAMED_BY_SIBLING = re.compile(
    rf"<(?P<tag>(?i:(?:[\w-]{{1,20}}[:-])?name|key))>{_NAME}</(?P=tag)>{_SPACE}{_VALUE_TAG}{_TEXT}", re.DOTALL
)
_TAG_WITH_KEYWORD = re.compile(rf"<[\w.:-]++\s(?=[^<>]*?{_KEYWORD})[^<>]*+>")
_NAMING_ATTRIBUTE = re.compile(rf"\s(?:\w{{1,20}}:)?(?i:name|key|id|type)={QUOTE}{_NAME}{QUOTE}")
_VALUE_ATTRIBUTE = re.compile(rf"\s(?:\w{{1,20}}:)?(?i:value|content)=(?P<quote>{QUOTE})(?P<text>.*?)(?P=quote)")
_TEXT_AFTER_TAG = re.compile(rf"(?<!/>)(?:{_SPACE}{_VALUE_TAG})?{_TEXT}", re.DOTALL)
_SETTING_TAG = re.compile(r"<(?i:[\w.:-]*(?:entry|item|option|param|parameter|property|setting|string|variable))\s")


def markup_secrets(text: str) -> Iterator[Secret]:
    if "<" not in text:
        return
    for pattern in (_NAMED_BY_TAG, _NAMED_BY_SIBLING):
        for element in pattern.finditer(text):
            yield from _secret_in(element, element["name"])
    for tag in _TAG_WITH_KEYWORD.finditer(text):
        value = _VALUE_ATTRIBUTE.search(text, *tag.span())
        if value is None and _SETTING_TAG.match(tag[0]):  # The text of <label id="password"> is no secret.
            value = _TEXT_AFTER_TAG.match(text, tag.end())
        if value:
            # A valid tag has at most four naming attributes: name, key, id and type.
            for name in _NAMING_ATTRIBUTE.findall(tag[0])[:4]:
                yield from _secret_in(value, name)


def _secret_in(found: re.Match[str], name: str) -> Iterator[Secret]:
    group = "data" if found["text"] is None else "text"
    if secret := secret_in_named_value(name.rpartition(":")[2], found[group].rstrip()):
        yield Secret(found.start(group) + secret.start, found.start(group) + secret.end, secret.kind)
