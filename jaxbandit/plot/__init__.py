"""Figures. Each function takes results and optionally an Axes, and returns the Axes that it drew on."""

import lazy_loader

# The planner's figures take only the style from here, and need not wait for xarray.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
