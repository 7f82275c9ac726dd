"""Builders of ``Select`` statements. They run nothing, so each can be extended with ``where`` or ``limit``."""

from ._conversations import conversations
from ._messages import context, history, message_counts, search
from ._tools import tool_stats
from ._usage import usage_by

__all__ = ["context", "conversations", "history", "message_counts", "search", "tool_stats", "usage_by"]
