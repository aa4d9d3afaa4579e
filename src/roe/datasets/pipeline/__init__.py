"""From a corpus to its embeddings: decoding, preprocessing, workers and the cache."""
