"""Claims in copy, checked against a product feed or a table of triples."""
