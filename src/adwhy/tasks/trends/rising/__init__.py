"""Rising terms, and the terms that explain each."""
