"""A workbench for research on constrained decoding.

Names load on first use, from the list in ``__init__.pyi``, so importing this package is quick.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.1.0"
