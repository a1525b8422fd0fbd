"""Read files and data frames as one `Table`."""
