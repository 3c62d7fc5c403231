"""The bandit rules, each as a kernel."""
