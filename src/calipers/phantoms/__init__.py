"""Synthetic images with known answers."""
