"""The results Dataset: its schema, its summary and its files."""
