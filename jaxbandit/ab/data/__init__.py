"""Reads the results of an experiment, in any of the shapes that people keep them in."""
