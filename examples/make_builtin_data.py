"""Remake the file behind ``roe.datasets.builtin()`` from a copy of LibriSpeech.

    python examples/make_builtin_data.py LIBRISPEECH OUTPUT.npz

It embeds the recordings that the built-in data lists, which lie in dev-clean and dev-other.
"""

import sys

import numpy as np

import roe

root, output = sys.argv[1:]
whole = roe.datasets.librispeech(root)
rows = np.flatnonzero(np.isin(whole.ids, roe.datasets.builtin().ids))
labels = whole.ids[rows], whole.speakers[rows], whole.groups[rows]
corpus = roe.datasets.Corpus([whole.paths[row] for row in rows], *labels, name=whole.name)
data = roe.datasets.embed(corpus, roe.GE2E.from_pretrained())
data.embeddings = data.embeddings.astype(np.float16)
data.info["credit"] = "From LibriSpeech, by Vassil Panayotov and others, CC BY 4.0"
data.save(output)
print(data)
