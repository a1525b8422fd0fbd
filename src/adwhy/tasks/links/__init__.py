"""Bubble radii of a link graph with two groups, and the links that lower them."""
