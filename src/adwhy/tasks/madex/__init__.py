"""The `madex` task: the interactions within single predictions."""
