"""Replaces secrets with markers such as ``[REDACTED openai-key]``. This lowers the risk and does not remove it.

``replacing`` has ``redact``. It runs each of these searches, which return the ``Secret`` spans of ``secret``:

- ``prefixes``: keys with a known prefix, such as ``ghp_``.
- ``formats``: other secrets with a known format, such as private keys and passwords in URLs.
- ``named_values``: values such as that of ``DB_PASSWORD=...``. ``secret_names`` decides which names suggest a secret.
- ``hermes_rules``: the further named values that Hermes' own redactor hides.
- ``command_passwords``, ``cookies`` and ``markup``: passwords in command lines, cookies, and secrets in XML.

Every cell of an export passes through here, so the patterns are written for speed. Most begin with an "anchor": a fixed
character or string that ``re`` can skip to, many times faster than it tries alternatives. That is why a pattern looks
for ``earer`` and then looks back for the ``B``. Repeats are bounded or possessive (``*+``), so that the time stays
linear in the length of the text.
"""

from .replacing import redact

__all__ = ["redact"]
