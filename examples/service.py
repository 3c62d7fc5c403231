"""A service that recommends one of a list of items.

It needs satcore, FastAPI and uvicorn.

    export ITEMS=red,green,blue
    uvicorn service:app --app-dir examples --workers 2
    curl 'localhost:8000/recommend?segment=sport'
    curl -X POST localhost:8000/click/TICKET
    satcore status sqlite:///clicks.db

To change the items, restart it with another list. Those that stay keep their statistics.
STORE, THRESHOLD, WINDOW and SYNC_EVERY override the defaults below.
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Literal

from fastapi import FastAPI, HTTPException, Query

import satcore as sc
from satcore.serving import Decision, Health, NoEligibleArm, Recommender

# Each segment takes room in every worker, so a client must not be free to invent them.
Segment = Literal["", "news", "sport"]

recommender = Recommender(
    sc.SatThompson(os.environ["ITEMS"].split(","), float(os.environ.get("THRESHOLD", "0.02"))),
    store=os.environ.get("STORE", "sqlite:///clicks.db"),
    window=float(os.environ.get("WINDOW", "1800")),
    sync_every=float(os.environ.get("SYNC_EVERY", "2")),
)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    """Close the Recommender at shutdown: uvicorn exits by a signal, which skips the last sync."""
    with recommender:
        yield


app = FastAPI(lifespan=lifespan)


# The routes do no I/O, so they can run on the event loop.
@app.get("/recommend")
async def recommend(
    segment: Segment = "", seen: Annotated[list[str] | None, Query()] = None
) -> Decision[str]:
    try:
        return recommender.decide(segment, exclude=seen)
    except NoEligibleArm:
        raise HTTPException(404, "every item has been seen") from None


@app.post("/click/{ticket}")
async def click(ticket: str) -> dict[str, str]:
    outcome = recommender.reward(ticket)
    if outcome == "invalid":
        raise HTTPException(400, "the ticket is invalid")
    return {"outcome": outcome}


@app.get("/status")
async def status(segment: Segment = "") -> dict[str, str | float | None]:
    found = recommender.status(segment)  # its arrays and NaNs are not JSON
    mean = found.served_mean if found.served_count else None
    return {"state": found.state, "leader": found.leader, "served_mean": mean}


@app.get("/health")
async def health() -> Health:
    return recommender.health()
