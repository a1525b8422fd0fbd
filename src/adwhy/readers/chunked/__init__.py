"""Read exports that are too large for memory, in three passes that run the ordinary reader on parts of them.

1. `partitioning` streams each file, and spills its rows to disk in partitions that hold whole ads.
2. `screening` takes the decisions that concern a whole file: column roles, total rows, duplicates, units, day order.
3. `reader` parses and combines each partition, and `aggregation` reduces it to the parts of a `ChunkedTable`.
"""
