"""The `inspect` task: summarize exports, check their totals, and assess which tasks they support."""
