"""MONAI bundles: finding them, their weights and graphs, and running their networks."""
