"""The compiled core: all per-step work. Nothing here is public."""
