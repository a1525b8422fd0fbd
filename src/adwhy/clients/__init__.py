"""Several clients from one TOML file: their pulls, their reports, and the portfolio page."""
