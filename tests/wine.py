"""Runs tests on Windows' own Python, under Wine. It needs ``wine`` and ``micromamba`` on the PATH.

Usage: python tests/wine.py FOLDER [PYTEST ARGUMENTS]. FOLDER keeps that Python and Wine's drive between runs.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
PYTHON = "3.11"
# pip judges markers by the system that it runs on, so what only Windows needs (colorama) is named here.
TOOLS = ["colorama", "duckdb", "hypothesis", "openpyxl", "pandas", "pytest", "pytest-xdist"]
# Each process takes Wine half a second to start, so these are only the tests that meet the system most closely.
SELECTED = [
    "tests/cli/test_commands.py",
    "tests/cli/test_platforms.py",
    "tests/snapshot",
    "tests/warehouse/test_archive.py",
    "tests/warehouse/database/test_waiting.py",
    "tests/interop/test_export_platforms.py",
    "tests/facts/test_filling.py",
    "tests/opening/test_opening.py",
    "tests/test_profiles.py",
]


def on_windows(path):
    """Wine shows the whole Linux filesystem as drive Z."""
    return "Z:" + str(path).replace("/", "\\")


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments], check=True)


def install(python):
    """Install Windows' Python and our dependencies, unless they are there, and then this checkout's wheel."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"].values()
    wanted = [*TOOLS, *project["dependencies"], *(name for names in extras for name in names)]
    wanted = [name for name in wanted if not name.startswith(project["name"])]
    for_windows = ["install", "--target", python / "Lib/site-packages", "--upgrade", "--no-compile"]
    for_windows += ["--platform=win_amd64", f"--python-version={PYTHON}", "--only-binary=:all:", "--no-warn-conflicts"]
    record = python / "installed.txt"
    if not record.exists() or record.read_text().splitlines() != wanted:
        shutil.rmtree(python, ignore_errors=True)
        create = ["micromamba", "create", "-q", "-y", "-p", python, "--platform", "win-64"]
        subprocess.run([*create, "-c", "conda-forge", "--override-channels", f"python={PYTHON}"], check=True)
        pip(*for_windows, *wanted)
        record.write_text("\n".join(wanted))
    with tempfile.TemporaryDirectory() as wheels:
        pip("wheel", "--no-deps", "--wheel-dir", wheels, ROOT)
        pip(*for_windows, "--no-deps", *Path(wheels).glob("*.whl"))


def environment(folder):
    """Wine's settings. The corpus, Hermes and PostgreSQL are not there, so the variables that name them go."""
    python = folder / "python"
    (folder / "home").mkdir(exist_ok=True)
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("HERMES_", "TMPDIR"))}
    return inherited | {
        "HOME": str(folder / "home"),
        "HERMES_HOME": r"C:\hermes",
        "TZ": "UTC",
        "WINEDEBUG": "-all",
        # Wine would offer to download .NET and a browser. NumPy needs Microsoft's C library, which Python brings.
        "WINEDLLOVERRIDES": "mscoree,mshtml=;ucrtbase=n,b",
        "WINEPATH": f"{on_windows(python)};{on_windows(python / 'Library/bin')}",
        "WINEPREFIX": str(folder / "prefix"),
    }


def copy_tests(project):
    """Put the tests on drive C, since from drive Z they would find /proc and /tmp, which Windows does not have."""
    shutil.rmtree(project, ignore_errors=True)
    for name in ("docs", "fixtures", "tests"):
        shutil.copytree(ROOT / name, project / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, project)


def with_fixed_addresses():
    """The words to put before Wine, where the system allows it, which containers often do not.

    Debian's Wine reserves no addresses in advance. Linux can then put a heap where Windows needs its shared page,
    and that process does not start.
    """
    words = ["setarch", "--addr-no-randomize"]
    is_allowed = shutil.which("setarch") and subprocess.run([*words, "true"], capture_output=True).returncode == 0
    return words if is_allowed else []


def wine(*command, **options):
    """Run a Windows program. Its streams are pipes, because Python under Wine cannot start on a plain file."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([*with_fixed_addresses(), "wine", *command], **pipes, **options) as process:
        process.stdin.close()
        while output := process.stdout.read1():
            sys.stdout.buffer.write(output)
            sys.stdout.flush()
    return process.returncode


def main(folder, *arguments):
    if missing := [program for program in ("wine", "micromamba") if not shutil.which(program)]:
        sys.exit(f"The tests under Wine need {' and '.join(missing)} on the PATH. Install that, then run them again.")
    folder = Path(folder).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    install(folder / "python")
    settings, project = environment(folder), folder / "prefix/drive_c/project"
    if not project.exists() and wine("winecfg", "-v", "win10", env=settings):  # The first command creates the drive.
        sys.exit(f"Wine could not set up {folder / 'prefix'}. Delete that folder, and check that `wine cmd` starts.")
    share = folder / "prefix/dosdevices/unc/localhost/c$"  # Windows shares each drive under such a name.
    if not share.exists():
        share.parent.mkdir(parents=True, exist_ok=True)
        share.symlink_to(folder / "prefix/drive_c")
    copy_tests(project)
    selected = [str(path.relative_to(ROOT)) for pattern in SELECTED for path in sorted(ROOT.glob(pattern))]
    pytest = [folder / "python/python.exe", "-m", "pytest", *(arguments or ["-m", "wine or not slow", *selected])]
    return wine(*pytest, env=settings, cwd=project)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
