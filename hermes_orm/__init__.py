"""Query Hermes Agent's history with SQLAlchemy, on a verified read-only snapshot of its ``state.db``."""

from . import queries, testing, warehouse
from .database import HermesDB, open
from .drift import check_drift
from .engine import backup, create_readonly_engine, probe
from .errors import ErrBusy, ErrCorrupt, ErrNotHermes, ErrReadOnly, HermesError
from .exporting import export
from .models import AsyncDelegation, Base, HermesSession, Message, SessionModelUsage, SystemPrompt, ToolCall, Usage
from .profiles import find_profiles
from .schema.compare import DriftReport
from .snapshot.folder import remove_copies

__all__ = [
    "AsyncDelegation",
    "Base",
    "DriftReport",
    "ErrBusy",
    "ErrCorrupt",
    "ErrNotHermes",
    "ErrReadOnly",
    "HermesDB",
    "HermesError",
    "HermesSession",
    "Message",
    "SessionModelUsage",
    "SystemPrompt",
    "ToolCall",
    "Usage",
    "backup",
    "check_drift",
    "create_readonly_engine",
    "export",
    "find_profiles",
    "open",
    "probe",
    "queries",
    "remove_copies",
    "testing",
    "warehouse",
]
