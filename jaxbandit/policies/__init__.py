"""The built-in policies, one family to a file."""
