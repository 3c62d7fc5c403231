"""The contextual peers, each called in its fastest way."""

from collections.abc import Mapping, Sequence

import gittins
import numpy as np
import vowpal_wabbit_next as vw

from bench.context_sets import Floats

VW_SETTINGS = {
    "epsilon-greedy": "--cb_explore {arms} --cb_type dm --epsilon 0.05",
    "SquareCB": "--cb_explore_adf --squarecb -q UA",
    "SquareCB, gamma 1000": "--cb_explore_adf --squarecb -q UA --gamma_scale 1000",
}


class NumpyLinUCB:
    """A model for each arm. All the inverses are in one matrix, and follow Sherman and Morrison."""

    def __init__(self, arms: int, features: int, alpha: float) -> None:
        self.inverses, self.alpha = np.tile(np.eye(features), (arms, 1, 1)), alpha
        self.stacked, self.weights = self.inverses.reshape(-1, features), np.zeros((arms, features))
        self.steps = np.zeros((arms, features))

    def select(self, context: Floats) -> int:
        self.steps = self.stacked.dot(context).reshape(self.weights.shape)
        bounds = self.weights.dot(context) + self.alpha * np.sqrt(self.steps.dot(context))
        return int(bounds.argmax())

    def update(self, context: Floats, arm: int, reward: float) -> None:
        """It must follow its own `select`, whose product it reuses."""
        step = self.steps[arm]
        gain = step / (1 + step.dot(context))
        self.inverses[arm] -= gain[:, None] * step
        self.weights[arm] += gain * (reward - self.weights[arm].dot(context))


class NumpySharedLinUCB:
    """One model, over features that each candidate has for itself."""

    def __init__(self, features: int, alpha: float) -> None:
        self.inverse, self.weights, self.alpha = np.eye(features), np.zeros(features), alpha
        self.steps = np.zeros((0, features))

    def select(self, candidates: Floats) -> int:
        self.steps = candidates.dot(self.inverse)
        widths = np.sqrt(np.vecdot(self.steps, candidates))
        return int((candidates.dot(self.weights) + self.alpha * widths).argmax())

    def update(self, features: Floats, arm: int, reward: float) -> None:
        step = self.steps[arm]
        gain = step / (1 + step.dot(features))
        self.inverse -= gain[:, None] * step
        self.weights += gain * (reward - self.weights.dot(features))


class VowpalWabbit:
    """Plays rounds from contexts that it parses once. A feature of 0 is left out."""

    def __init__(self, setting: str, arms: int, seed: int) -> None:
        arguments = VW_SETTINGS[setting].format(arms=arms).split()
        self.workspace = vw.Workspace([*arguments, "--quiet", "--random_seed", str(seed)])
        self.parse = vw.TextFormatParser(self.workspace).parse_line
        self.has_actions = "--cb_explore_adf" in arguments
        self.actions = [self.parse(f"|A arm{arm}") for arm in range(arms * self.has_actions)]

    def example(self, context: Mapping[str, float]) -> vw.Example:
        features = " ".join(f"{name}:{value:g}" for name, value in context.items() if value)
        return self.parse(f"{'shared ' * self.has_actions}|U {features}")

    def play(self, example: vw.Example, means: Sequence[float], draw: float, luck: float) -> int:
        """Choose an arm by the uniform number `draw`, and learn its reward."""
        examples = [example, *self.actions] if self.has_actions else example
        for choice in self.workspace.predict_one(examples):
            if (draw := draw - choice[1]) < 0:
                break
        arm, chance = choice
        cost = -1.0 if luck < means[arm] else 0.0
        labelled = self.actions[arm] if self.has_actions else example
        labelled.set_label(vw.CBLabel(label=(arm + (not self.has_actions), cost, chance)))
        self.workspace.learn_one(examples)
        labelled.set_label(vw.CBLabel())
        return int(arm)


class Gittins:
    def __init__(self, arms: int) -> None:
        self.state = gittins.create(bits=12, horizon=3600.0)
        self.candidates: list[tuple[str, dict[str, float]]] = [(f"arm{i}", {}) for i in range(arms)]

    def play(self, context: Mapping[str, float], means: Sequence[float], luck: float) -> int:
        record = gittins.decide(self.state, context, self.candidates, 0.0, "bench")
        gittins.learn(self.state, record.decision_id, float(luck < means[record.chosen]), 0.0)
        return int(record.chosen)
