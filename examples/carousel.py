"""A service that fills a carousel of three products for each visitor, and learns who likes what.

It ranks by the chance of a click times the price, so its threshold is in the prices' unit.

It needs satcore, fastapi and uvicorn. Only your own page renderer and catalogue should be able to
reach /carousel and /products.

    uvicorn carousel:app --app-dir examples --workers 2
    curl localhost:8000/carousel --json '{"age": 31, "country": "de"}'
    curl -X POST localhost:8000/click/TICKET
    curl -X PUT localhost:8000/products/kite --json '{"kind": "toy", "price": 15}'
    curl -X DELETE localhost:8000/products/saw
    curl localhost:8000/predictions --json '{"age": 31, "country": "de"}'

STORE, WINDOW and SYNC_EVERY override the defaults below.
"""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from fastapi import FastAPI, HTTPException

import satcore as sc
from satcore.serving import Recommender

Described = dict[str, float | str | None]

# The store pins these, so fit them to a sample that never changes.
VISITORS = sc.Features.from_sample({"age": [18, 30, 45, 70], "country": ["de", "fr", "it", "de"]})
PRODUCTS: dict[str, Described] = {
    "ball": {"kind": "toy", "price": 8},
    "robot": {"kind": "toy", "price": 45},
    "drill": {"kind": "tool", "price": 80},
    "saw": {"kind": "tool", "price": 25},
    "atlas": {"kind": "book", "price": 30},
    "novel": {"kind": "book", "price": 12},
}
PRICES = {product: float(each["price"] or 0) for product, each in PRODUCTS.items()}

recommender = Recommender(
    sc.ContextualSatThompson(list(PRODUCTS), 3.0, features=VISITORS, items=PRODUCTS, values=PRICES),
    store=os.environ.get("STORE", "sqlite:///carousel.db"),
    window=float(os.environ.get("WINDOW", "300")),
    sync_every=float(os.environ.get("SYNC_EVERY", "2")),
)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    """Close at the end, since uvicorn leaves by a signal, which skips the sync at exit."""
    with recommender:
        yield


app = FastAPI(lifespan=lifespan)


@contextmanager
def client_errors() -> Iterator[None]:
    """Answer a bad feature with 422, and the message that names it."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise HTTPException(422, str(error)) from None


# A slate and a click do no I/O, so they can run on the event loop.
@app.post("/carousel")
async def carousel(visitor: Described) -> list[dict[str, str]]:
    """Give the products in the order of their slots. A real service also logs each `to_row()`."""
    with client_errors():
        slate = recommender.slate(3, context=visitor)
    return [{"product": decision.arm, "ticket": decision.ticket} for decision in slate]


@app.post("/click/{ticket}")
async def click(ticket: str) -> dict[str, str]:
    outcome = recommender.reward(ticket)
    if outcome == "invalid":
        raise HTTPException(400, "the ticket is invalid")
    return {"outcome": outcome}


@app.put("/products/{product}")
def add_product(product: str, features: Described) -> None:
    """A new product starts with what similar ones have earned."""
    with client_errors():
        price = float(features.get("price") or 0)
        recommender.add_arms([product], {product: features}, values={product: price})


@app.delete("/products/{product}")
def remove_product(product: str) -> None:
    with client_errors():
        recommender.remove_arms([product])


@app.post("/predictions")
def predictions(visitor: Described) -> dict[str, float]:
    """Give each product's chance of a click from this visitor, in the first slot."""
    with client_errors():
        predicted = recommender.learned_policy().predict(visitor)
    return {product: each.mean for product, each in predicted.items()}
