"""What the server keeps on the disk: cases, labels, their measurements and retrained models."""
