"""What the ledger learns from closed decisions. Each accumulator owns its columns and tables.

_kinds.py lists those that each kind of deployment runs.
"""
