"""Parse files and data frames into a `Grid` of cells."""
