"""Labelled data: finding its cases, and splitting them by patient."""
