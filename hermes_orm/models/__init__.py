"""Hermes' five tables, their derived attributes, and the two derived models."""

from .base import Base
from .delegation import AsyncDelegation
from .message import Message
from .model_usage import SessionModelUsage
from .prompt import SystemPrompt
from .session import HermesSession
from .tool_call import ToolCall
from .usage import Usage

__all__ = [
    "AsyncDelegation",
    "Base",
    "HermesSession",
    "Message",
    "SessionModelUsage",
    "SystemPrompt",
    "ToolCall",
    "Usage",
]
