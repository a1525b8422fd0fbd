"""A brief for the next round of creatives, from the results of the tasks that need no model."""
