"""Each rule in plain Python, from its paper's own formula. Nothing here imports satcore."""
