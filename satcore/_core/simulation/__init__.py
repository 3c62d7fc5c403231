"""Runs of a policy in a bandit environment."""
