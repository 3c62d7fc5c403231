"""statisticalrl's UCRL2, run by its own interpreter because it pins an old NumPy.

It reads a model as JSON, and prints its seconds. The environment is a bare loop, which is far
quicker than the package's own.
"""

import json
import random
import sys
from bisect import bisect
from time import process_time

from statisticalrl_learners.MDPs_discrete.UCRL2 import UCRL2


def main() -> None:
    cumulative, means, horizon, seed = json.load(sys.stdin)
    uniform, state, last = random.Random(seed).random, 0, len(means) - 1
    start = process_time()
    learner = UCRL2(len(means), len(means[0]), delta=0.05)
    learner.reset(state)
    for _ in range(horizon):
        action = learner.play(state)
        next_state = bisect(cumulative[state][action], uniform(), hi=last)
        learner.update(state, action, float(uniform() < means[state][action]), next_state)
        state = next_state
    print(process_time() - start)


if __name__ == "__main__":
    main()
