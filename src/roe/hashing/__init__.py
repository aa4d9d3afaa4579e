"""Keyed hashes from embeddings of shape (..., dim) to codes of shape (..., m)."""

from roe.hashing.dense import dense_roe_hash
from roe.hashing.windows import iom_hash, roe_hash, wta_hash

__all__ = ["dense_roe_hash", "iom_hash", "roe_hash", "wta_hash"]
