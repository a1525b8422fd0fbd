"""How machine-written a passage sounds. It is a signal of quality, and no proof of authorship."""
