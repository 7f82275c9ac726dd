"""A web service that reports cost by day, at most a minute behind Hermes. Usage: uvicorn service:app"""

import os
from contextlib import asynccontextmanager
from datetime import date

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from sqlalchemy.ext.asyncio import create_async_engine

from hermes_orm import HermesError, queries, remove_copies

engine = create_async_engine(os.environ.get("HERMES_URL", "hermes+aiosqlite://?max_age=60"))


@asynccontextmanager
async def lifespan(app: FastAPI):
    yield
    await engine.dispose()
    remove_copies()  # After SIGTERM, a server may end without running what Python runs at exit.


app = FastAPI(lifespan=lifespan)


@app.get("/cost")
async def cost_by_day(since: date | None = None):
    async with engine.connect() as connection:
        rows = await connection.execute(queries.usage_by("day", since=since, tz="UTC"))
    return [{"day": row.day, "tokens": row.total_tokens, "cost_usd": row.cost_usd} for row in rows]


@app.exception_handler(HermesError)
@app.exception_handler(FileNotFoundError)
async def unavailable(request: Request, error: Exception):
    """A refresh failed. The error names paths on this host, so clients get only its kind."""
    return JSONResponse({"error": type(error).__name__}, status_code=503)
