"""Rewrites of a Program, between lowering and emitting. Each target lists the ones that it runs."""
