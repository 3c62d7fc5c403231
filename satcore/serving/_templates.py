"""Checks the policy that a Recommender is given, and makes the parts that depend on its kind."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from satcore._core.serving.core import RecommenderCore
from satcore._core.serving.model_core import ModelCore
from satcore.bandits import _policy as plain
from satcore.bandits._policy import Policy
from satcore.bandits._thompson import DEFAULT_PATIENCE
from satcore.bandits._thresholds import Threshold, with_control
from satcore.contextual import _policy as contextual
from satcore.contextual._policy import ContextualPolicy
from satcore.serving._labels import Labels
from satcore.serving._ledger.catalogue import UNSYNCED, CatalogueVersion
from satcore.serving._ledger.models import Models
from satcore.serving._refresh import Refresher
from satcore.serving._rules import LiveRules, ModelRules
from satcore.serving._served_models import ServedModels
from satcore.serving._settings import Settings
from satcore.serving._syncer import Refreshes, logger
from satcore.serving._worker import CoreOptions


class Parts(NamedTuple):
    core: RecommenderCore | ModelCore
    catalogue: CatalogueVersion
    refresher: Refreshes
    models: Models | None


def rules_of(
    policy: Policy[Any] | ContextualPolicy[Any], explore: float, trial: float, options: CoreOptions
) -> LiveRules | ModelRules:
    """Refuse a policy that cannot be served, and log what is ignored of one that can."""
    if isinstance(policy, ContextualPolicy):
        is_built_in, own_slate = contextual.runs_compiled(policy), ContextualPolicy.slate
    elif isinstance(policy, Policy):
        is_built_in, own_slate = plain.runs_compiled(policy), Policy.slate  # type: ignore[assignment]
    else:
        raise TypeError(f"policy must be a satcore policy, not a {type(policy).__name__}")
    if not is_built_in:
        raise TypeError(
            f"{type(policy).__name__} has its own select or update, which a Recommender would "
            "skip: pass the built-in rule, and wrap decide or reward instead"
        )
    if type(policy).slate is not own_slate:
        logger.warning("the policy's own slate is ignored: a slate repeats decide")
    if policy.counts.any():
        logger.warning("the policy's observations are ignored: give them to warm_start")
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


def parts_for(
    policy: Policy[Any] | ContextualPolicy[Any],
    rules: LiveRules | ModelRules,
    settings: Settings,
    labels: Labels,
    options: CoreOptions,
) -> Parts:
    if isinstance(rules, LiveRules):
        catalogue = CatalogueVersion.first(labels.catalogue(policy.arms))
        by_segment: Mapping[str, Threshold] = settings.thresholds
        core = RecommenderCore(
            settings,
            *options,
            rules.at(rules.spec.threshold),
            {segment: rules.at(threshold) for segment, threshold in by_segment.items()},
            labels.index(catalogue, UNSYNCED),
        )
        return Parts(core, catalogue, Refresher(core, settings, rules, labels), None)

    assert isinstance(policy, ContextualPolicy)
    spec, (arms, template) = rules.spec, policy._snapshot()
    catalogue = CatalogueVersion.first(labels.catalogue(arms))
    catalogue.item_features, catalogue.items = spec.item_features, template.items()
    model_core = ModelCore(settings, *options, spec.features._encoder, spec.pair_features)
    models = Models(spec, catalogue)
    return Parts(
        model_core, catalogue, ServedModels(model_core, settings, rules, labels, models), models
    )
