"""Estimates what a contextual model's features contribute, and what personalising gains.

It works from the store alone, which has each model's sums and none of its contexts.
"""
