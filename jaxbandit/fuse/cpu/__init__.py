"""Kernels for x86-64 and Arm, in which each lane of a vector evaluates the function once."""
