"""What all features share to display results: views, formatters, charts and the page shell."""
