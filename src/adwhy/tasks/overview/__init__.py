"""The account at a glance: its totals, weekly trends and a list of its ads. Only the report runs it."""
