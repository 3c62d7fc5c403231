"""Sends work to a Dask cluster so that only the workers that do it need satcore."""

import operator
import pickle
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from typing import TypeVar

T = TypeVar("T")


def is_dask(executor: Executor) -> bool:
    return type(executor).__module__.startswith("distributed.") and hasattr(executor, "_client")


def send_once(function: Callable[..., T], executor: Executor) -> Callable[..., Future[T]]:
    """Send a function to the cluster, and give what submits a call of it with plain arguments.

    The function is the result of a task, on the executor's own workers. Each call would otherwise
    carry the whole environment, and scattered data would die with its worker. The scheduler
    unpickles every task, so the tasks hold only bytes and functions of the standard library.
    """
    from distributed.protocol.pickle import dumps

    client, options = vars(executor)["_client"], vars(executor)["_kwargs"]
    held = client.submit(pickle.loads, dumps(function), **{**options, "pure": False})
    submit: Callable[..., Future[T]] = executor.submit
    return partial(submit, operator.call, held, pure=False)
