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

from . import plain_engines as plain_engines  # isort: skip
from . import unkept as unkept  # isort: skip
from . import writes as writes  # isort: skip
