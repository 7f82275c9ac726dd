"""Query Hermes Agent's history with SQLAlchemy, on a verified read-only snapshot of its ``state.db``."""

from importlib import import_module
from importlib.util import find_spec

TYPE_CHECKING = False  # Type checkers know the name. Importing typing would come before the command can catch Ctrl-C.

if TYPE_CHECKING:
    from . import queries as queries
    from . import testing as testing
    from . import warehouse as warehouse
    from .backups import backup as backup
    from .database import HermesDB as HermesDB
    from .database import open as open
    from .drift import check_drift as check_drift
    from .engine.creating import probe as probe
    from .errors import ErrBusy as ErrBusy
    from .errors import ErrCorrupt as ErrCorrupt
    from .errors import ErrNotHermes as ErrNotHermes
    from .errors import ErrReadOnly as ErrReadOnly
    from .errors import HermesError as HermesError
    from .exporting import export as export
    from .models import AsyncDelegation as AsyncDelegation
    from .models import Base as Base
    from .models import Conversation as Conversation
    from .models import HermesSession as HermesSession
    from .models import Message as Message
    from .models import SessionModelUsage as SessionModelUsage
    from .models import SystemPrompt as SystemPrompt
    from .models import ToolCall as ToolCall
    from .models import Turn as Turn
    from .models import Usage as Usage
    from .models.binding import Binding as Binding
    from .opening.engines import create_readonly_engine as create_readonly_engine
    from .profiles import find_profiles as find_profiles
    from .queries.strays import Stray as Stray
    from .schema.compare import Change as Change
    from .schema.compare import DriftReport as DriftReport
    from .snapshot.folder import remove_copies as remove_copies
else:  # Each name is imported at its first use, since SQLAlchemy takes far longer than the command's help.
    _MODULES = {
        "backups": ["backup"],
        "database": ["HermesDB", "open"],
        "drift": ["check_drift"],
        "engine.creating": ["probe"],
        "errors": ["ErrBusy", "ErrCorrupt", "ErrNotHermes", "ErrReadOnly", "HermesError"],
        "exporting": ["export"],
        "models": ["AsyncDelegation", "Base", "HermesSession", "Message", "SessionModelUsage", "SystemPrompt"],
        "models.binding": ["Binding"],
        "models.conversation": ["Conversation"],
        "models.tool_call": ["ToolCall"],
        "models.turn": ["Turn"],
        "models.usage": ["Usage"],
        "opening.engines": ["create_readonly_engine"],
        "profiles": ["find_profiles"],
        "queries.strays": ["Stray"],
        "schema.compare": ["Change", "DriftReport"],
        "snapshot.folder": ["remove_copies"],
    }
    _HOMES = {name: module for module, names in _MODULES.items() for name in names}
    # A star import must not hide the builtin open().
    __all__ = sorted({*_HOMES, "queries", "testing", "warehouse"} - {"open"})

    def __getattr__(name):
        if name in _HOMES:
            return globals().setdefault(name, getattr(import_module(f"{__name__}.{_HOMES[name]}"), name))
        if name.isidentifier() and not name.startswith("_") and find_spec(f"{__name__}.{name}"):
            return import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *_HOMES, *__all__})
