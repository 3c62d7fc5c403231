"""The ledger: it counts each decision once, with its reward, and keeps every worker's copy current.

In docs/contributors, architecture.md follows a decision through it, and formats.md has the format
of its rows.
"""
