"""Training the carotid locator and DCAW-Net on simulated necks, on labelled scans, or on both."""
