"""The papers' experiments, which `satcore reproduce` runs. Nothing here is a Python API."""

__all__: list[str] = []
