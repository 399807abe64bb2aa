"""Base classes, checks, random draws and stable arithmetic."""
