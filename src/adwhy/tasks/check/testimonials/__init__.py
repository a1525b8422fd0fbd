"""Quotations in copy: who said them, and whether a review has them."""
