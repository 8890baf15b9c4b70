"""What the fetal tasks share: growth standards, weights, and what the plane classifier says."""
