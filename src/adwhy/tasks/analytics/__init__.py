"""Which words, tags, image regions and video seconds help or hurt across an account."""
