// Included, but not used.
