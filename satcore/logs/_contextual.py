"""What a contextual policy would have done on a log's rows, and what that would have earned."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual.learning import learn_rows
from satcore._core.contextual.logged import judge_rows, predict_rows, replay_rows
from satcore._core.contextual.model import Model
from satcore._core.selection.replay import replay_rows as replay_by_kernel
from satcore._core.stream import Stream
from satcore._stats.families import Floats
from satcore.bandits._policy import ArmT
from satcore.contextual import _logged
from satcore.contextual._cheapest import ContextualCheapest
from satcore.contextual._features import Encoded
from satcore.contextual._policy import ContextualPolicy, runs_compiled
from satcore.contextual._spec import ContextualSpec
from satcore.logs._log import Log, refuse_unseen

_FOLDS = 5
_NEGLIGIBLE = 1e-6  # of the target's traffic


class Judged(NamedTuple):
    """By row: the policy's chance of the logged arm, and a reward model's two predictions."""

    chances: Floats
    of_logged_arm: Floats
    of_policy: Floats


def inputs_for(log: Log[int | str], policy: ContextualPolicy[Any]) -> Floats:
    return _encoded(log, policy).inputs


def _encoded(log: Log[int | str], policy: ContextualPolicy[Any]) -> Encoded:
    if policy._rule.pair_features:
        raise ValueError(
            "the policy has pair features, and a log has those of the shown arm only: give "
            "estimate an array of each row's probability"
        )
    return _logged.inputs_of(log, policy._rule)


def positions_in(log: Log[int | str], arms: Sequence[int | str]) -> NDArray[np.int32]:
    """Give each row's arm as a position among these, or -1."""
    places = {arm: place for place, arm in enumerate(arms)}
    return np.array([places.get(arm, -1) for arm in log.arms], np.int32)[log.arm_indices]


def replay_contextual(
    log: Log[ArmT],
    player: ContextualPolicy[ArmT],
    rows: NDArray[np.int64],
    arms: NDArray[np.int32],
    rewards: Floats,
) -> tuple[NDArray[np.uint8], ContextualPolicy[ArmT]]:
    """Play the log's rows in that order. Give those that matched, and the policy that has learned.

    `arms` and `rewards` are in that order already. `player` is a copy, which this may change.
    """
    spec, encoded = player._rule, _encoded(log, player)
    # The compiled loop cannot add categories, so it starts with those that a run would soon meet.
    if runs_compiled(player) and player._meet(encoded) is not spec:
        spec, encoded = player._rule, _encoded(log, player)
    inputs = encoded.inputs
    if isinstance(player, ContextualCheapest) and runs_compiled(player):
        matched = np.zeros(len(rows), np.uint8)
        replay_by_kernel(player._router, arms, rewards, matched, inputs[rows])
        return matched, player
    if runs_compiled(player):
        (labels, model, _), stream = player._moment(), Stream.from_state(player._stream_state())
        matched = replay_rows(model, spec.terms(labels), stream, inputs[rows], arms, rewards)
        learned = type(player).__new__(type(player))._begin(spec, labels, model, stream)
        vars(learned).update(vars(player))
        return matched, learned
    contexts, shown = _logged.contexts_of(log, spec), (*player.arms, None)
    matched = np.zeros(len(log), np.uint8)
    for step, row in enumerate(rows.tolist()):
        context = {name: contexts.by_name[name][row] for name in spec.features.names}
        if (arm := player.select(context)) == shown[arms[step]]:
            player.update(context, arm, float(rewards[step]))
            matched[step] = True
        elif isinstance(player, ContextualCheapest):
            player._router._withdraw_selection()
    return matched, player


def judge(log: Log[int | str], policy: ContextualPolicy[Any], rewards: Floats | None) -> Judged:
    """Work out the policy's chances as it stands. With `rewards` in [0, 1], also predict those.

    The reward model has the policy's features. It is cross-fitted: each row's predictions come
    from a model that has not seen that row, so they cannot copy its noise.
    """
    spec, inputs = policy._rule, inputs_for(log, policy)
    router = deepcopy(policy) if isinstance(policy, ContextualCheapest) else None
    arms, model = policy._moment()[:2] if router is None else (router.arms, None)
    items = np.zeros((len(arms), 0)) if model is None else model.items()
    positions, found, shares = positions_in(log, arms), np.zeros((3, len(log))), np.zeros(len(arms))
    order = _logged.learning_order(len(log))
    folds = np.array_split(order, 1 if rewards is None else _FOLDS)
    for number, fold in enumerate(folds):
        reward_model = None
        if rewards is not None:
            others = np.concatenate(folds[:number] + folds[number + 1 :])
            others = others[positions[others] >= 0]
            training = positions[others], inputs[others], rewards[others]
            reward_model = _fitted(spec, items, *training)
        rows = inputs[fold], positions[fold], reward_model
        if router is not None:
            chances, by_arm, *predicted = _judge_router(router, *rows)
        elif model is not None:
            chances, by_arm, *predicted = judge_rows(model, spec.terms(arms), *rows)
        found[:, fold], shares = [chances, *predicted], shares + by_arm
    played = [
        arm for arm, share in zip(arms, shares, strict=True) if share > _NEGLIGIBLE * len(log)
    ]
    refuse_unseen(log, "the target", played)
    return Judged(*found)


def _judge_router(
    router: ContextualCheapest[Any], inputs: Floats, arms: NDArray[np.int32], judge: Model | None
) -> tuple[Floats, Floats, Floats, Floats]:
    """Do what `judge_rows` does for a model."""
    predictions, of_logged_arm = None, np.zeros(len(arms))
    if judge is not None:
        each = (np.full(len(arms), arm, np.int32) for arm in range(len(router.arms)))
        predictions = np.column_stack([predict_rows(judge, inputs, own) for own in each])
        of_logged_arm = predictions[np.arange(len(arms)), arms] * (arms >= 0)
    chances, by_arm, of_policy = router._judge_rows(inputs, arms, predictions)
    return chances, by_arm, of_logged_arm, of_policy


def is_fit_of(log: Log[int | str], policy: ContextualPolicy[Any], tolerance: float) -> bool:
    """Tell whether the policy predicts what it would after learning from just this log.

    `tolerance` is a share of the squared distance between the fits of the log's two halves.
    """
    arms, model, spec = policy._moment()
    if (
        not spec.metric.family.least
        <= log.rewards.min()
        <= log.rewards.max()
        <= spec.metric.family.most
    ):
        return False
    positions, inputs = positions_in(log, arms), inputs_for(log, policy)
    rows = _logged.learning_order(len(log))
    rows = rows[positions[rows] >= 0]
    models = [model]
    for part in (rows, rows[::2], rows[1::2]):
        models.append(spec.new_model(model.items()))
        rewards = np.asarray(log.rewards[part], np.float64)
        learn_rows(models[-1], positions[part], inputs[part], rewards, np.ones(len(part)))
    own, whole, first, second = (predict_rows(m, inputs[rows], positions[rows]) for m in models)
    return bool(np.mean((own - whole) ** 2) < tolerance * np.mean((first - second) ** 2))


def _fitted(
    spec: ContextualSpec, items: Floats, arms: NDArray[np.int32], inputs: Floats, rewards: Floats
) -> Model:
    are_clicks = bool(((rewards == 0) | (rewards == 1)).all())
    options = {"family": "bernoulli" if are_clicks else "gaussian", "prior_variance": None}
    model = replace(spec, options=options).new_model(items)
    learn_rows(model, arms, inputs, rewards, np.ones(len(rewards)))
    return model
