"""What a Recommender does on the path of a request."""
