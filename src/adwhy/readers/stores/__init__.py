"""Tables in an account store. Cells are stored as they were read, and parsed on each read like those of a file."""
