"""The cheapest traffic that is good enough: its estimates, prices and shares."""
