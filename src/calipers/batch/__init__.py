"""Measuring many files: what is left to do, where it runs, and the journal that lets it resume."""
