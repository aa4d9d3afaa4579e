"""Enrol some voices, verify their other recordings, then revoke a template.

    python examples/enroll_verify.py [FOLDER] [--encoder rawnet3] [--checkpoint model.pt]

FOLDER has one subfolder for each speaker. By default it is the synthetic demo voices.
"""

import argparse
import sqlite3
import sys
from pathlib import Path

import numpy as np

import roe


def embed_folder(folder, encoder):
    """Return each speaker's embeddings, naming any recording that cannot be used."""
    corpus, voices = roe.datasets.folder(folder), {}
    for path, name in zip(corpus.paths, corpus.speakers.tolist(), strict=True):
        try:
            embedding = encoder.embed(roe.preprocess(path))
            voices.setdefault(name, []).append(embedding)
        except roe.RoeError as error:
            print(f"Skipped {error}")
    if len(voices) < 2:
        sys.exit(f"{folder} needs usable recordings of two or more speakers.")
    return voices


def calibrate(encoder, voices):
    """Return a threshold from real speech or, for an encoder with none built in, from `voices`."""
    data = roe.datasets.builtin()
    if data.info["encoder"] == encoder.id:
        x, speakers, fmr = data.embeddings, data.speakers, 1e-3
        source = "the built-in embeddings of 52 LibriSpeech speakers"
    else:
        x = np.concatenate(list(voices.values()))
        speakers = np.repeat(list(voices), [len(voice) for voice in voices.values()])
        pairs = np.sum(speakers[:, None] != speakers) / 2
        fmr = min(0.5, max(1e-3, 4 / pairs))  # as low as so few pairs can support
        source = "the very recordings verified below, so expect more errors on others"
    point = roe.calibrate(x, speakers, fmr=fmr)
    low, high = point.interval
    print(f"Threshold {point.threshold:.3f} ({low:.3f} to {high:.3f}) for an FMR of {fmr:.1%},")
    print(f"calibrated on {source}.\n")
    return point.threshold


def main(folder, encoder):
    """Run the whole life of some templates."""
    voices = embed_folder(folder, encoder)
    threshold = calibrate(encoder, voices)
    key = roe.Key.generate()  # a service keeps this apart from the database: key.save(path)
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE templates (name TEXT PRIMARY KEY, template BLOB)")
    counters = dict.fromkeys(voices, 0)  # kept where a restored database cannot wind them back

    def context(name):
        return name, encoder.id, str(counters[name])

    def enroll(name, embedding):
        counters[name] += 1
        template = roe.enroll(embedding, key, context=context(name))
        database.execute("REPLACE INTO templates VALUES (?, ?)", (name, template.to_bytes()))

    def stored(name):
        query = database.execute("SELECT template FROM templates WHERE name = ?", (name,))
        return roe.Template.from_bytes(query.fetchone()[0])

    def accepts(name, template, probe):
        return roe.verify(template, probe, key, threshold=threshold, context=context(name)).accepted

    for name, voice in voices.items():
        enroll(name, voice[0])
    for name, voice in voices.items():
        template = stored(name)
        own = [accepts(name, template, y) for y in voice[1:]]
        others = [accepts(name, template, y) for n in voices if n != name for y in voices[n]]
        print(
            f"{name}: {len(template.to_bytes())} bytes; owner accepted {sum(own)}/{len(own)}, "
            f"others rejected {others.count(False)}/{len(others)}"
        )

    name, voice = next(iter(voices.items()))
    old = stored(name)
    enroll(name, voice[0])
    print(f"\nRevoked and re-enrolled {name}.")
    print("The new template", "accepts." if accepts(name, stored(name), voice[-1]) else "rejects.")
    try:
        accepts(name, old, voice[-1])
    except roe.errors.AuthenticationError as error:
        print(f"The old template fails: {error}")
    database.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", default=Path(__file__).with_name("demo_voices"))
    parser.add_argument("--encoder", choices=["ge2e", "rawnet3"], default="ge2e")
    parser.add_argument("--checkpoint", help="the encoder's weights, if they are in a file")
    args = parser.parse_args()
    try:
        kind = roe.RawNet3 if args.encoder == "rawnet3" else roe.GE2E
        main(args.folder, kind.from_pretrained(args.checkpoint))
    except roe.RoeError as error:
        sys.exit(str(error))
