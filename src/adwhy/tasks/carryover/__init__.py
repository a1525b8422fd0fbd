"""Which creatives tire or help each other, and for how long."""
