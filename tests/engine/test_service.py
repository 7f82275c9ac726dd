"""docs/examples/service.py, with requests that never leave this process."""

import asyncio
import runpy

import httpx
import pytest

from ..support import ROOT
from .support import snapshots


def serve(monkeypatch, path, visit):
    monkeypatch.setenv("HERMES_URL", f"hermes+aiosqlite:///{path}?max_age=0")
    app = runpy.run_path(str(ROOT / "docs" / "examples" / "service.py"))["app"]

    async def main():
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://service")
        async with app.router.lifespan_context(app), client:
            await visit(client)

    asyncio.run(main())


@pytest.mark.slow
def test_it_serves_cost_by_day_and_never_old_figures(small, monkeypatch, copies):
    async def visit(client):
        assert (await client.get("/cost")).json() == [
            {"day": "2026-06-01", "tokens": 2200, "cost_usd": 0.64},
            {"day": "2026-06-02", "tokens": 50, "cost_usd": None},
        ]
        assert [row["day"] for row in (await client.get("/cost?since=2026-06-02")).json()] == ["2026-06-02"]
        small.write_bytes(b"not a database")
        answer = await client.get("/cost")
        assert (answer.status_code, answer.json()) == (503, {"error": "ErrNotHermes"})

    serve(monkeypatch, small, visit)
    assert snapshots(copies) == []


@pytest.mark.slow
def test_it_keeps_up_with_a_writer(writer, monkeypatch):
    async def visit(client):
        for _ in range(3):
            committed = writer.do("commit", "every 0.005")
            answers = await asyncio.gather(*(client.get("/cost") for _ in range(8)))
            assert min(answer.json()[0]["tokens"] for answer in answers) >= committed

    serve(monkeypatch, writer.path, visit)
