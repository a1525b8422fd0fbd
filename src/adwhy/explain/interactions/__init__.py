"""Index sets, mixed differences and result types that the searches for interactions share."""
