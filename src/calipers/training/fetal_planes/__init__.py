"""Training data and the objective for the plane classifier, which is also the head's checker."""
