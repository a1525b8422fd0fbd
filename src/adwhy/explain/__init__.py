"""Attribution methods, which all query a `Game`: the score of a row with some of its parts masked."""
