"""A service that tests the headlines of every article, and ends each test after two days.

It needs satcore, fastapi and uvicorn. Only your own page renderer and editors should be able to
reach /articles, since a view of a new article opens a test.

    uvicorn headlines:app --app-dir examples --workers 2
    curl 'localhost:8000/articles/17/view?user=abc' --json '{"headlines": ["Original", "Other"]}'
    curl -X POST localhost:8000/click/TICKET
    curl localhost:8000/articles/17/verdict
    curl -X POST localhost:8000/articles/17/finish
    satcore status sqlite:///headlines.db

STORE, WINDOW and SYNC_EVERY override the defaults below.
"""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from datetime import timedelta
from typing import Annotated

from fastapi import Body, FastAPI, HTTPException

import satcore as sc
from satcore.serving import Decision, Experiments

tests = Experiments(
    sc.WithinBest(0.1),
    holdout=0.1,  # without traffic of its own, the original could seldom be proven worse
    store=os.environ.get("STORE", "sqlite:///headlines.db"),
    window=float(os.environ.get("WINDOW", "300")),
    sync_every=float(os.environ.get("SYNC_EVERY", "2")),
)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    """Close at the end, since uvicorn leaves by a signal, which skips the sync at exit."""
    with tests:
        yield


app = FastAPI(lifespan=lifespan)


@contextmanager
def client_errors() -> Iterator[None]:
    """Answer an unknown article with 404, and bad headlines with 422."""
    try:
        yield
    except KeyError as error:
        raise HTTPException(404, error.args[0]) from None
    except ValueError as error:
        raise HTTPException(422, str(error)) from None


# A click does no I/O, nor does a view with known headlines, so they can run on the event loop.
@app.post("/articles/{article}/view")
async def view(
    article: str,
    headlines: Annotated[list[str], Body(embed=True)],
    user: str | None = None,
    previous: str | None = None,
) -> Decision[str]:
    """Choose a headline, of which the first is the original. A previous ticket keeps its own."""
    with client_errors():
        tests.open(article, headlines, expires=timedelta(days=2))
        return tests.decide(article, user=user, previous=previous)


@app.post("/click/{ticket}")
async def click(ticket: str) -> dict[str, str]:
    outcome = tests.reward(ticket)
    if outcome == "invalid":
        raise HTTPException(400, "the ticket is invalid")
    return {"outcome": outcome}


@app.get("/articles/{article}/verdict")
def verdict(article: str) -> dict[str, str | bool | None]:
    with client_errors():
        found = tests.verdict(article)
    return {
        "summary": str(found),
        "leader": found.leader,
        "done": found.done,
        "beats_control": found.beats_control,
    }


@app.post("/articles/{article}/finish")
def finish(article: str, ship: str | None = None) -> dict[str, str]:
    with client_errors():
        return {"shipped": tests.finish(article, ship)}
