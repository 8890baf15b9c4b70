"""Overlays, and the report's pictures and charts."""
