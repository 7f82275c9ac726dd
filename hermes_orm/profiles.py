"""Finding ``state.db`` the way the ``hermes`` command does, and telling Hermes' files from others."""

from __future__ import annotations

import os
import re
import stat
import sys
from pathlib import Path

from .errors import BadInput

StrPath = str | os.PathLike[str]

DATABASE = "state.db"
DEFAULT = "default"
EVERY = "*"  # Given as the profile's name, it means every profile.
_PROFILE_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")
_URL = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)  # A scheme has two or more letters: C: is a drive.
_SIDECARS = ("-wal", "-shm", "-journal")
# Hermes' other files that a user might name by mistake as the target of an export or a sync, relative to a home.
_HOME_FILES = ("SOUL.md", "auth.json", "channel_directory.json", "gateway_state.json", "kanban.db", "processes.json")
_NESTED_FILES = (("cron", "jobs.json"), ("sessions", "sessions.json"))
# Whatever exists in these folders of a home is Hermes' own, such as memories/MEMORY.md or an old session's log.
_OWN_FOLDERS = ("cron", "mcp-tokens", "memories", "pairing", "sessions", "skills")


def absolute(path: StrPath) -> Path:
    """Expand ``~`` and make the path absolute, leaving symlinks as they are."""
    if isinstance(path, str) and _URL.match(path):  # The error omits the URL, which can hold a password.
        raise BadInput("A URL was given in place of a path. To read a warehouse, use warehouse=URL or --warehouse URL.")
    return Path(os.path.expanduser(path)).absolute()


def locate(path: StrPath | None = None, profile: str | None = None) -> Path:
    """Return the database that a path and a profile name stand for, or raise ``FileNotFoundError``."""
    if path is None:
        places = [_profile_home(root, profile) if profile else _active_home(root) for root in _roots()]
        tried = [home / DATABASE for home in places]
    elif os.path.isdir(given := absolute(path)):
        tried = [(_profile_home(_root_of(given), profile) if profile else given) / DATABASE]
    elif profile and os.path.exists(given):
        raise BadInput(f"{given} is a file, so it has no profile {profile!r}. Give a Hermes home, or no profile.")
    else:
        tried = [given]
    for place in tried:
        if _is_file(place):
            return place
    known = find_profiles(path and _root_of(absolute(path))) if profile else {}
    raise FileNotFoundError(
        f"No Hermes database found; tried {', '.join(map(str, tried))}. "
        "Give the path of a state.db or of a Hermes home, or name a profile that has one"
        + (f": {', '.join(known)}." if known else ".")
    )


def find_profiles(home: StrPath | None = None) -> dict[str, Path]:
    """Map each profile that has a database to that file; the root profile is ``default``.

    A file that several profiles link to is listed once. A damaged file, a broken link or a profile whose folder cannot
    be entered is listed too, so that opening it raises an error and the profile is not silently left out.
    """
    for root in _roots() if home is None else [absolute(home)]:
        found: dict[object, Path] = {}
        for database in (folder / DATABASE for folder in [root, *_named_homes(root)]):
            try:
                status = database.stat()
                found.setdefault((status.st_dev, status.st_ino), database)
            except (FileNotFoundError, NotADirectoryError):
                if _is_broken_link(database) or _is_broken_link(database.parent):
                    found[database] = database
            except OSError:
                found[database] = database
        if found:
            return {profile_name(database): database for database in found.values()}
    return {}


def _named_homes(root: Path) -> list[Path]:
    folder = root / "profiles"
    try:
        return sorted(home for home in folder.iterdir() if _PROFILE_NAME.fullmatch(home.name) and home.name != DEFAULT)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError:  # The folder cannot be listed, so one entry named * stands for all its profiles.
        return [folder / EVERY] if os.path.lexists(folder) else []


def _is_broken_link(path: Path) -> bool:
    return os.path.islink(path) and not os.path.exists(path)


def _is_file(database: Path) -> bool:
    """Like ``Path.is_file``, but raise if a folder cannot be entered. From Python 3.14, that method returns False."""
    try:
        return stat.S_ISREG(database.stat().st_mode)
    except PermissionError as error:
        closed = next((folder for folder in database.parents if os.path.lexists(folder)), database.parent)
        remedy = "Give this user access to it, or run as its owner."
        raise PermissionError(error.errno, f"Could not enter {closed}: permission was denied. {remedy}") from error
    except (OSError, ValueError):
        return False


def profile_name(database: Path) -> str:
    """Return the name of the profile that a database belongs to."""
    return database.parent.name if database.parent.parent.name == "profiles" else DEFAULT


def refuse_hermes_file(target: Path, source: Path) -> None:
    """Raise if writing ``target`` would touch ``source``, another profile's database or Hermes' settings."""
    real, database = Path(os.path.realpath(target)), os.path.realpath(source)
    in_home = (real.parent / DATABASE).exists()
    if (
        str(real) in (database, *(database + sidecar for sidecar in _SIDECARS))
        or (real.exists() and os.path.exists(source) and real.samefile(source))
        or real.name in (DATABASE + sidecar for sidecar in _SIDECARS)
        or (in_home and real.name in (DATABASE, *_HOME_FILES))
        or (real.parts[-2:] in _NESTED_FILES and (real.parent.parent / DATABASE).exists())
        or (real.exists() and any(it.name in _OWN_FOLDERS and (it.parent / DATABASE).exists() for it in real.parents))
    ):
        raise BadInput(f"{target} is one of Hermes' own files, which are never written. Choose another name.")


def _platform_homes() -> list[Path]:
    suffix = os.environ.get("HERMES_DATA_DIR_SUFFIX", "")  # Recent builds of Hermes append this unchanged.
    classic = Path.home() / f".hermes{suffix}"
    if sys.platform != "win32":
        return [classic]
    local = os.environ.get("LOCALAPPDATA", "").strip() or Path.home() / "AppData" / "Local"
    current = Path(local, f"hermes{suffix}")
    # Before 0.16, Hermes used ~/.hermes on Windows too. Those versions knew no suffix.
    return [current] if suffix else [current, classic]


def _home_from_environment() -> Path | None:
    value = os.environ.get("HERMES_HOME", "").strip()
    return absolute(os.path.expandvars(value)) if value else None


def _root_of(home: Path) -> Path:
    return home.parent.parent if home.parent.name == "profiles" else home


def _roots() -> list[Path]:
    defaults, home = _platform_homes(), _home_from_environment()
    if home is None:
        return defaults
    return [defaults[0] if home.resolve().is_relative_to(defaults[0].resolve()) else _root_of(home)]


def _profile_home(root: Path, profile: str) -> Path:
    name = profile.strip().lower()
    if not _PROFILE_NAME.fullmatch(name):
        raise BadInput(f"{profile!r} is not a profile name. Names have only letters, digits, '-' and '_'.")
    return root if name == DEFAULT else root / "profiles" / name


def _active_home(root: Path) -> Path:
    home = _home_from_environment()
    if home is not None and home.parent.name == "profiles":
        return home
    marker = root / "active_profile"
    name = marker.read_text("utf-8-sig", "replace").strip() if marker.is_file() else ""
    if name in ("", DEFAULT):
        return home or root
    try:
        return _profile_home(root, name)
    except BadInput as error:
        raise BadInput(f"{marker} does not hold a profile name. Run `hermes profile use NAME` to set it.") from error
