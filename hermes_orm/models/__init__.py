"""Hermes' five tables, their derived attributes, and the three derived models."""

from .base import Base
from .delegation import AsyncDelegation
from .message import Message
from .model_usage import SessionModelUsage
from .prompt import SystemPrompt
from .session import HermesSession
from .tool_call import ToolCall
from .turn import Turn
from .usage import Usage

__all__ = [
    "AsyncDelegation",
    "Base",
    "HermesSession",
    "Message",
    "SessionModelUsage",
    "SystemPrompt",
    "ToolCall",
    "Turn",
    "Usage",
]
