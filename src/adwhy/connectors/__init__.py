"""Read-only clients of the ad platforms' reporting APIs, and of SQL databases."""
