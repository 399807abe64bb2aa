"""A/B test or bandit? A planner that simulates each design with your own numbers, and a readout for the results."""

import lazy_loader

# A readout needs neither the policies nor the compiler.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
