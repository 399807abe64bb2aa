"""The one scan over time, what it records, and the ways to run it."""
