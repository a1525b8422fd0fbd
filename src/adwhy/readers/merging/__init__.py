"""Combine several exports, and join other tables to them."""
