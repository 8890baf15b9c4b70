"""A DICOMweb archive as the source of the cases and the home of their results."""
