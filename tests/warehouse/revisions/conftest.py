"""Warehouses as earlier releases left them."""

import pytest

from .samples import load_sample


@pytest.fixture(params=[pytest.param("postgres", marks=pytest.mark.slow), "sqlite"])
def url(request):
    """An empty database of each kind in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def sample(url, tmp_path):
    """A function that fills ``url`` with ``fixtures/warehouse_NAME.sql``, and returns it."""
    return lambda name: load_sample(name, url, tmp_path)
