"""The contextual models, their rules, and the loops that run them."""
