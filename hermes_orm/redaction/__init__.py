"""Replaces secrets with markers such as ``[REDACTED openai-key]``. This lowers the risk and does not remove it.

Every cell of an export passes through here. So each search starts from one uncommon character, which ``re`` finds
many times faster than it tries alternatives, and no stretch of text is read more than a few times.
"""

from .replacing import redact

__all__ = ["redact"]
