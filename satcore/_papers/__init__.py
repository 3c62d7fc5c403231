"""The papers' experiments and claims, which `satcore reproduce` runs."""
