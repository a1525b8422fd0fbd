"""Posts that are likely paid and carry no disclosure."""
