"""Scoring models on labelled data."""
