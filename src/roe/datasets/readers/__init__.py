"""Readers of corpora, trial lists and embedding files, as roe and other toolkits write them."""
