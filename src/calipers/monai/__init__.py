"""The front end for MONAI's own tools: the components that a bundle's configs run, and bundles as zips."""
