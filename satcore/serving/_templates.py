"""Checks the policy that a Recommender is given, and makes the parts that depend on its kind."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from satcore import _checks as check
from satcore._core.contextual.model import Model
from satcore._core.serving.model_core import ModelCore
from satcore._core.serving.model_segment import ModelSegment
from satcore._core.serving.plain_core import PlainCore
from satcore._core.serving.routing_core import RoutingCore
from satcore.bandits import _policy as plain
from satcore.bandits._cheapest import Cheapest
from satcore.bandits._limits import weighs_costs
from satcore.bandits._policy import Policy
from satcore.bandits._thompson import DEFAULT_PATIENCE
from satcore.bandits._thresholds import with_control
from satcore.contextual import _policy as contextual
from satcore.contextual._cheapest import ContextualCheapest
from satcore.contextual._features import Features
from satcore.contextual._policy import ContextualPolicy
from satcore.serving._accumulators.learning import LearningModels
from satcore.serving._labels import Labels
from satcore.serving._ledger.arm_lists import ArmList
from satcore.serving._ledger.catalogue import ITEMS, CatalogueVersion
from satcore.serving._ledger.edits import TrainedModel, TrainedStart
from satcore.serving._ledger.scheme import Accumulator
from satcore.serving._model_lists import ModelArmList
from satcore.serving._rules import LiveRules, ModelRules, RouterRules
from satcore.serving._served_models import ServedModels
from satcore.serving._served_routers import ServedRouters
from satcore.serving._served_segments import ServedSegments
from satcore.serving._settings import Settings
from satcore.serving._stores.protocol import NEVER
from satcore.serving._syncer import Refreshes, logger
from satcore.serving._warm_starts import figures_of
from satcore.serving._worker import CoreOptions

_TRAINED = "(what the policy has learned)"  # the key of that warm start
_USUAL_EXPLORING = 0.01

Rules: TypeAlias = LiveRules | ModelRules | RouterRules


class Parts(NamedTuple):
    core: PlainCore | ModelCore[Any]
    catalogue: CatalogueVersion
    refresher: Refreshes
    learners: Sequence[Accumulator]
    arm_list: ArmList
    start: TrainedStart | None  # what the policy has learned, if anything
    model: Model | None = None  # the snapshot of a contextual policy's, which must not change


def rules_of(
    policy: Policy[Any] | ContextualPolicy[Any],
    explore: float | Literal["auto"],
    trial: float,
    options: CoreOptions,
) -> Rules:
    """Refuse a policy that cannot be served, and log what is ignored of one that can."""
    if isinstance(policy, ContextualPolicy):
        is_built_in = contextual.runs_compiled(policy)
    elif isinstance(policy, Policy):
        is_built_in = plain.runs_compiled(policy)
    else:
        raise TypeError(f"policy must be a satcore policy, not a {type(policy).__name__}")
    if not is_built_in:
        raise TypeError(
            f"{type(policy).__name__} has its own select or update, which a Recommender would "
            "skip: pass the built-in rule, and wrap decide or reward instead"
        )
    routes = weighs_costs(policy._rule.options)
    if isinstance(explore, str):
        check.one_of("explore, if it is no number,", explore, ["auto"])
        explore = 0.0 if routes else _USUAL_EXPLORING
    if routes:
        return RouterRules(policy._rule, explore, trial)
    if isinstance(policy, ContextualPolicy):
        return ModelRules(policy._rule, explore, trial)
    spec = policy._rule
    if spec.options.get("patience", DEFAULT_PATIENCE) != DEFAULT_PATIENCE:
        logger.warning(
            "the policy's patience is ignored: served, it makes a Thompson draw whenever no arm "
            "satisfies"
        )
    if spec.threshold is not None:
        spec = spec.with_threshold(with_control(spec.threshold, policy.arms))
    return LiveRules(spec, explore, trial, options.stream)


def ignored_slate(policy: Policy[Any] | ContextualPolicy[Any]) -> str | None:
    """Give the name of the policy's class if that has a slate of its own, or else None."""
    is_built_in = type(policy).slate in (Policy.slate, ContextualPolicy.slate)
    return None if is_built_in else type(policy).__name__


def parts_for(
    policy: Policy[Any] | ContextualPolicy[Any],
    rules: Rules,
    settings: Settings,
    labels: Labels,
    options: CoreOptions,
) -> Parts:
    if isinstance(rules, RouterRules):
        return _routing_parts(policy, rules, settings, labels, options)
    if isinstance(policy, Policy):
        assert isinstance(rules, LiveRules)
        return _plain_parts(policy, rules, settings, labels, options)
    assert isinstance(rules, ModelRules)
    return _contextual_parts(policy, rules, settings, labels, options)


def _plain_parts(
    policy: Policy[Any], rules: LiveRules, settings: Settings, labels: Labels, options: CoreOptions
) -> Parts:
    arms, learned = policy._snapshot()
    catalogue = CatalogueVersion.first(labels.catalogue(arms))
    core = PlainCore(settings, *options)
    refresher, start = ServedSegments(core, settings, rules, labels, catalogue), None
    if learned.total:
        keys, figures = catalogue.records["key"].copy(), figures_of(learned, settings)
        start = TrainedStart("", _TRAINED, keys, figures, learned.unit_rewards)
        refresher.start_from(start)
    return Parts(core, catalogue, refresher, (), ArmList(catalogue, lambda arms: {}), start)


def _routing_parts(
    policy: Policy[Any] | ContextualPolicy[Any],
    rules: RouterRules,
    settings: Settings,
    labels: Labels,
    options: CoreOptions,
) -> Parts:
    features = Features(0)
    if isinstance(policy, ContextualCheapest):
        features, policy = policy.features, policy._router
    assert isinstance(policy, Cheapest)
    arms, learned = policy._snapshot()
    listed, stated = labels.catalogue(arms), policy._accounts(learned).column(-1, "basis")[1:]
    costs = dict(zip(listed, stated.tolist(), strict=True))
    catalogue = CatalogueVersion.first(listed).with_costs(costs, NEVER, listed=True)
    if settings.kind == "contextual":
        catalogue.features = features
    core = RoutingCore(settings, *options, features, 0)
    refresher, start = ServedRouters(core, settings, rules.shares[1], labels, catalogue), None
    if learned.total:
        keys, figures = catalogue.records["key"].copy(), figures_of(learned, settings)
        start = TrainedStart("", _TRAINED, keys, figures, learned.unit_rewards)
        refresher.start_from(start)
    return Parts(core, catalogue, refresher, (), ArmList(catalogue, lambda arms: {}), start)


def _contextual_parts(
    policy: ContextualPolicy[Any],
    rules: ModelRules,
    settings: Settings,
    labels: Labels,
    options: CoreOptions,
) -> Parts:
    arms, model, spec = policy._moment()
    rules.spec = spec  # which has any categories that another thread has just added
    catalogue = CatalogueVersion.first(labels.catalogue(arms))
    catalogue.features = spec.features
    if spec.item_features is not None:
        catalogue.item_features, catalogue.attributes = spec.item_features, {ITEMS: model.items()}
    if spec.has_values:
        values = dict(zip(catalogue.arms, model.arm_values().tolist(), strict=True))
        catalogue = catalogue.with_costs(values, NEVER, listed=True)
    core = ModelCore[ModelSegment](settings, *options, spec.features, spec.pair_features)
    models = LearningModels(spec, catalogue)
    refresher, start = ServedModels(core, settings, rules, labels, models), None
    if model.arm_counts().any():
        keys, figures = catalogue.records["key"].copy(), {"count": np.zeros(len(arms))}
        start = TrainedModel("", _TRAINED, keys, figures, True, model, spec)
        refresher.start_from(start)
    arm_list = ModelArmList(catalogue, core.newcomers, models)
    return Parts(core, catalogue, refresher, [models], arm_list, start, model)
