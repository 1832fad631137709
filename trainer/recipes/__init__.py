"""Training recipes: the key table, the stage registry, loading, validation and size search."""
