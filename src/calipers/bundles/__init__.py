"""MONAI bundles on disk: their configs and their weights."""
