"""Installed outside the checkout, with no extra, the package has all that it needs."""

import json
import os
import subprocess
import sys
import venv
import zipfile

import pytest

from .support import ROOT, run_python

pytestmark = pytest.mark.installs

SCRIPT = """
import hermes_orm, sqlalchemy
from hermes_orm import testing, warehouse
assert "site-packages" in hermes_orm.__file__
with hermes_orm.open(testing.empty_database("state.db", 22)) as db:
    print(db.version, warehouse.sync(db, "sqlite:///warehouse.db", origin="here").added)
"""


@pytest.fixture(autouse=True)
def own_pip_settings(copies, monkeypatch, home=os.path.expanduser("~")):  # noqa: B008
    monkeypatch.setenv("HOME", home)


def wheel(folder):
    run_python("-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    (built,) = folder.glob("*.whl")
    with zipfile.ZipFile(built) as archive:
        assert {name.split("/")[0] for name in archive.namelist() if ".dist-info" not in name} == {"hermes_orm"}
        assert "hermes_orm/py.typed" in archive.namelist()
    return built


def git_url(_folder):
    if not (ROOT / ".git").exists():
        pytest.skip("This is no clone")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_it_runs_the_main_job(tmp_path, source):
    venv.create(tmp_path / "env")
    python, command = tmp_path / "env/bin/python", tmp_path / "env/bin/hermes-orm"
    run_python("-m", "pip", "--python", python, "install", source(tmp_path), python=sys.executable)
    report = json.loads(run_python("report", "--demo", "--json", python=command, cwd=tmp_path))
    assert (report["profiles"], len(report["by"]["day"])) == (["demo"], 30)
    assert run_python("-c", SCRIPT, python=python, cwd=tmp_path) == "22 0\n"
    run_python("backup", "--demo", "demo.db", python=command, cwd=tmp_path)
    assert json.loads(run_python("sync", "--db", "demo.db", "--json", python=command, cwd=tmp_path))[0]["added"] == 105
    archived = json.loads(run_python("report", "--archive", "--json", python=command, cwd=tmp_path))
    assert (archived["total"]["total_tokens"], archived["by"]["day"]) == (28_067_560, report["by"]["day"])
    completion = os.environ | {
        "_HERMES_ORM_COMPLETE": "bash_complete",
        "COMP_WORDS": "hermes-orm or",
        "COMP_CWORD": "1",
    }
    assert run_python(python=command, env=completion) == "plain,origins\n"
    url_alone = "import sqlalchemy; print(sqlalchemy.create_engine('hermes:///state.db').name)"
    assert run_python("-c", url_alone, python=python, cwd=tmp_path) == "sqlite\n"
    refused = subprocess.run([command, "export", "--demo", "usage", "u.parquet"], cwd=tmp_path, capture_output=True)
    assert (refused.returncode, b'pip install "hermes-agent-orm[parquet]"' in refused.stderr) == (2, True)
    advised = run_python("-m", "pip", "--python", python, "install", "--dry-run", "hermes-agent-orm[parquet]")
    assert "Would install pyarrow" in advised
