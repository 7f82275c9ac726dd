"""Three ways to read several profiles as one: live, through the archive, and through PostgreSQL."""

import shutil
from functools import partial

import pytest

import hermes_orm

from ..support import write_database
from ..warehouse.conftest import archive, home, sqlite, url  # noqa: F401 - Fixtures.
from ..warehouse.support import sync_file


@pytest.fixture(params=["profiles", *(pytest.param(way, marks=pytest.mark.slow) for way in ("archive", "postgres"))])
def way(request):
    return request.param


@pytest.fixture
def gather(way, home, request):  # noqa: F811 - The fixture.
    """Give it files by the names of their profiles. It returns the arguments of ``open`` that read them all.

    For a warehouse it syncs them, and deletes the Hermes home.
    """

    def gather_files(files):
        if way == "profiles":
            for name, file in files.items():
                folder = home if name == "default" else home / "profiles" / name
                folder.mkdir(parents=True, exist_ok=True)
                if file != folder / "state.db":
                    shutil.copy(file, folder / "state.db")
            return {"profile": "*"}
        target = request.getfixturevalue("postgres") if way == "postgres" else None
        for name, file in files.items():
            sync_file(file, target, name, content=True)
        shutil.rmtree(home, ignore_errors=True)
        return {"warehouse": target} if target else {"archive": True}

    return gather_files


@pytest.fixture
def together(gather, tmp_path):
    """Give it SQL text by the names of profiles. It opens them as one."""
    databases = []

    def open_together(version=33, **scripts):
        write = partial(write_database, version=version)
        files = {name: write(tmp_path / name / "state.db", script) for name, script in scripts.items()}
        databases.append(hermes_orm.open(**gather(files)))
        return databases[-1]

    yield open_together
    for database in databases:
        database.close()
