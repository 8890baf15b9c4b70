"""Training: one loop, and for each task a dataset and an objective."""
