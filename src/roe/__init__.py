"""Privacy-preserving speaker verification with Ranking-of-Elements hashing.

    recording → preprocess → encoder.embed → hash (key) → template
                                                  probe → match → score → decision

The names in __init__.pyi load on first use, so someone who has embeddings never loads torch.
"""

import lazy_loader

__version__ = "0.5.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
