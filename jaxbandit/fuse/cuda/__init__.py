"""Kernels for NVIDIA GPUs, in which each thread evaluates the function once."""
