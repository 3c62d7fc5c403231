"""Reward models: posteriors, win probabilities and confidence intervals."""
