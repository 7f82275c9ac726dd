"""Hermes' five tables, their derived attributes, and the four derived models."""

from . import stored_tables as stored_tables
from .base import Base as Base
from .conversation import Conversation as Conversation
from .delegation import AsyncDelegation as AsyncDelegation
from .message import Message as Message
from .model_usage import SessionModelUsage as SessionModelUsage
from .prompt import SystemPrompt as SystemPrompt
from .session import HermesSession as HermesSession
from .tool_call import ToolCall as ToolCall
from .turn import Turn as Turn
from .usage import Usage as Usage

from .guards import plain_engines as plain_engines  # isort: skip
from .guards import unkept_text as unkept_text  # isort: skip
from .guards import server_writes as server_writes  # isort: skip
