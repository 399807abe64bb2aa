"""Multi-armed bandits in JAX, compiled into one native kernel. The public names are listed in __init__.pyi."""

import lazy_loader

# Names load on first use, so that the command line can start without JAX, and a simulation without matplotlib.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
