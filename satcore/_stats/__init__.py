"""What a reward is: its family, and the metric that it measures."""
