"""Tables and their column roles, and the creatives, account histories and experiments that are built from them."""
