"""The rules of a sync are the same in either database, so a quick run tries them only in SQLite."""

import pytest


@pytest.fixture(params=[pytest.param("postgres", marks=pytest.mark.slow), "sqlite"])
def url(request):
    return request.getfixturevalue(request.param)
