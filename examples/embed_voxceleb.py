"""Embed VoxCeleb1's test set with SpeechBrain's ECAPA-TDNN, for paper_tables.py.

    pip install speechbrain
    python examples/embed_voxceleb.py vox1 veri_test2.txt voxceleb1-test-ecapa.npz

Each file is embedded whole, with no preprocessing. The first run downloads the model.
"""

import argparse

import torch
from options import run
from speechbrain.inference.speaker import EncoderClassifier

import roe


class Ecapa:
    """A SpeechBrain model as an encoder."""

    dim = 192

    def __init__(self, source):
        self.id = source
        self.model = EncoderClassifier.from_hparams(source=source)

    def embed(self, wave):
        """Return the embedding of a 16 kHz waveform."""
        with torch.inference_mode():
            return self.model.encode_batch(torch.tensor(wave)[None])[0, 0].cpu().numpy()


def main(args):
    """Embed the recordings that the trials name, and save them."""
    corpus = roe.datasets.voxceleb1(args.root, args.trials)
    data = roe.datasets.embed(corpus, Ecapa(args.model), preprocess=False)
    data.save(args.out)
    print(f"Wrote {data} to {args.out}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("root", help="the folder of VoxCeleb1's recordings")
    parser.add_argument("trials", help="the trial list")
    parser.add_argument("out", help="the file to write")
    parser.add_argument(
        "--model", default="speechbrain/spkrec-ecapa-voxceleb", help="a hub id or a folder"
    )
    run(main, parser)
