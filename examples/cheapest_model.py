"""Sends each of LiteLLM's requests to the cheapest model that keeps the mean grade at 0.9.

It needs satcore and LiteLLM. As it stands every answer is a mock, so it needs no key and
calls no provider. To go live, name your own models, take out `mock_response`, and write `grade`.
A model that LiteLLM has no price for seems free, so give it `input_cost_per_token` and
`output_cost_per_token` in its `litellm_params`.

    LITELLM_LOCAL_MODEL_COST_MAP=True python examples/cheapest_model.py
    satcore status sqlite:///models.db
"""

import asyncio
import random
from contextvars import ContextVar
from typing import Any

import litellm
from litellm.router import CustomRoutingStrategyBase

import satcore as sc
from satcore.serving import Decision, Recommender

MODELS = {"small": "gpt-4.1-nano", "medium": "gpt-4.1-mini", "large": "gpt-4.1"}
COSTS = {"small": 1e-5, "medium": 4e-5, "large": 2e-4}  # guesses, which the real bills correct
MOCK_QUALITY = {"small": 0.8, "medium": 0.93, "large": 0.99}
GRADED = 0.5  # the share of the answers that get a grade

# The decisions that were made for the request at hand. LiteLLM asks again when a call fails,
# unless the request is at fault, as one that is too long is.
attempts: ContextVar[list[Decision[str]]] = ContextVar("attempts")


class CheapestStrategy(CustomRoutingStrategyBase):  # type: ignore[misc]
    """Answers LiteLLM's question of which deployment to call."""

    def __init__(self, recommender: Recommender[str], deployments: list[dict[str, Any]]) -> None:
        self.recommender = recommender
        self.deployments = {each["model_info"]["id"]: each for each in deployments}

    async def async_get_available_deployment(self, *_: object, **__: object) -> dict[str, Any]:
        made = attempts.get()
        made.append(self.recommender.decide(exclude=[decision.arm for decision in made]))
        return self.deployments[made[-1].arm]


def make_router(recommender: Recommender[str], mocks: dict[str, str]) -> litellm.Router:
    deployments = [
        {
            "model_name": "chat",
            "model_info": {"id": arm},
            "litellm_params": {"model": model, "mock_response": mocks[arm]},
        }
        for arm, model in MODELS.items()
    ]
    router = litellm.Router(model_list=deployments, num_retries=len(MODELS) - 1)
    router.register_plugin(CheapestStrategy(recommender, deployments))
    return router


def grade(answer: str) -> float:
    """Give a score in [0, 1]. Yours would come from a judge, a test or a user."""
    return float(random.random() < MOCK_QUALITY[answer])


async def ask(router: litellm.Router, recommender: Recommender[str], question: str) -> str:
    # Whether to grade is drawn before the outcome is known, so the grades are a fair sample.
    # Grading every failure, but only some answers, would make each model seem worse than it is.
    is_graded, made, response = random.random() < GRADED, list[Decision[str]](), None
    attempts.set(made)
    try:
        response = await router.acompletion("chat", [{"role": "user", "content": question}])
    finally:
        for failed in made if response is None else made[:-1]:
            recommender.record(failed.ticket, {"cost": 0})
            if is_graded:
                recommender.reward(failed.ticket, 0)
    answer: str = response.choices[0].message.content
    # This cost heeds a deployment's own prices, which `litellm.completion_cost` does not.
    if (cost := response._hidden_params.get("response_cost")) is not None:
        recommender.record(made[-1].ticket, {"cost": cost})
    if is_graded:
        recommender.reward(made[-1].ticket, grade(answer))
    return answer


async def main(requests: int = 3000) -> None:
    policy = sc.Cheapest(COSTS, 0.9)
    # The window is the time that an answer and its grade usually take, which for a mock is little.
    with Recommender(
        policy, window=0.5, missing="ignore", store="sqlite:///models.db", sync_every=0.25
    ) as recommender:
        router = make_router(recommender, {arm: arm for arm in MODELS})
        for _ in range(requests):
            await ask(router, recommender, "What is satisficing?")
        status = recommender.status()
    print(f"The promise is {status.promise}, with a mean grade of {status.served_mean:.3f}.")
    print(f"It has saved {status.saving:.0%} of the cost of {status.best_arm}.")


if __name__ == "__main__":
    asyncio.run(main())
