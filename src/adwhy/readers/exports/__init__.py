"""Clean one export's rows, and parse its metrics, dates and currency."""
