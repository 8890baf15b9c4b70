"""Training data and objectives for the fetal head bundles."""
