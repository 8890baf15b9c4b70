"""OHIF in the browser: its files, our mode in ohif/, and the routes that the mode calls."""
