"""The machinery of a batch: what is left to do, where it runs, and the record that lets it resume."""
