"""What a run writes: the results table, masks, overlays and JSON."""
