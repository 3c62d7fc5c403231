"""Nothing here is reachable from Python."""
