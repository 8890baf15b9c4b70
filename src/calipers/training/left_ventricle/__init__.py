"""Training data and objectives for both left-ventricle bundles."""
