"""The ledger: it counts each decision once, with its reward, and keeps every worker's copy current.

docs/architecture.md follows a decision through it, and docs/saving.md has the format of its rows.
"""
