"""Corpora, trial lists and embedding files."""

import lazy_loader

# The names in __init__.pyi load on first use, so the value types do not bring the audio libraries.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
