"""Dynamic graph embeddings, forming and fading associations, and the forecast of links."""
