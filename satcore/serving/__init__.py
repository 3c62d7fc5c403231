"""A policy in a production loop: several workers, late rewards and a changing catalogue."""

from satcore._core.serving.decision import Decision, NoEligibleArm
from satcore.bandits._totals import Totals
from satcore.serving._deployment import Deployment, read
from satcore.serving._experiments import Experiments
from satcore.serving._metrics import metrics
from satcore.serving._recommender import Recommender
from satcore.serving._reports import Health, SegmentStatus, SyncReport
from satcore.serving._stores.protocol import StoreError

__all__ = [
    "Decision",
    "Deployment",
    "Experiments",
    "Health",
    "NoEligibleArm",
    "Recommender",
    "SegmentStatus",
    "StoreError",
    "SyncReport",
    "Totals",
    "metrics",
    "read",
]
