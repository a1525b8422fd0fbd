"""The weekly report: it runs the tasks that have a section, and joins those sections into one page."""
