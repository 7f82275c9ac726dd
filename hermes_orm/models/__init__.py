"""The SQLAlchemy models: Hermes' five tables with their derived attributes, and four derived models.

- Hermes' tables: ``session`` (with ``session_columns`` and ``binding``), ``message``, ``model_usage``, ``prompt`` and
  ``delegation``. They share ``base``.
- The derived models: ``conversation``, ``turn``, ``tool_call`` and ``usage``.
- Derived attributes: ``attributes`` defines them, ``sql`` has their SQL expressions, and ``loading`` reads them for an
  instance. What they need from other rows is in ``fact_tables``.
- Types for times: ``times``, ``days`` and ``months``.
- Warehouses: ``stored_tables`` defines their tables, and ``stores`` makes the models read those tables.
- For the query builders: ``scope`` applies loader criteria, and ``recorded`` hides figures that an old file lacks.
- Errors: ``guards`` refuses writes, and reads of text that a warehouse lacks, which ``named_columns`` finds.
"""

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

# Importing a guard registers its hooks. The guards come last, because they need the finished tables.
from .guards import plain_engines as plain_engines  # isort: skip
from .guards import unkept_text as unkept_text  # isort: skip
from .guards import server_writes as server_writes  # isort: skip
