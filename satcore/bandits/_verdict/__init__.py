"""A test's verdict: advice on whether to stop, and proof of a lift over the control."""
