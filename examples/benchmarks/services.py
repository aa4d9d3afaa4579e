"""What a service waits for: importing roe and verifying a claim."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from options import embed, load_corpus, load_encoder

import roe
from benchmarks.timing import KEY, RNG, peer, race, seconds, speech


def verify(_):
    """Verify from a template's bytes, against embedding 3 s with GE2E."""
    encoder = roe.GE2E.from_pretrained()
    wave = speech(3)
    y = encoder.embed(wave, preprocess=False)
    context = ("alice", encoder.id, "1")
    stored = roe.enroll(y, KEY, context=context).to_bytes()

    def work():
        return roe.verify(roe.Template.from_bytes(stored), y, KEY, threshold=0.5, context=context)

    race("verify", work, lambda: encoder.embed(wave, preprocess=False), repeats=20)


def verifier(args):
    """Verify 3 s of speech among users in a file, against only embedding it; find and remove."""
    encoder = load_encoder(args)
    corpus = load_corpus(args.folder)
    data = embed(corpus[:64], args, progress=False)
    point = roe.calibrate(data, fmr=0.1, n_enroll=3).adapt(data)
    samples = np.array(roe.preprocess(corpus.paths[0])[:48_000])
    embedding = partial(encoder.embed, samples, 16_000)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "users.db")
        users = roe.Verifier(KEY, point, encoder, path)
        users.enroll("owner", corpus.paths[0])
        strangers = roe.Verifier(KEY, point, path=path)
        for count in (100, 1000, 10_000):
            for number in range(len(users), count):
                x = RNG.standard_normal(encoder.dim) + 0.1 * RNG.standard_normal((3, encoder.dim))
                strangers.enroll(f"user {number}", x)
            verify = partial(users.verify, "owner", samples, 16_000)
            race(f"Verifier.verify, {count:,} users of 3 recordings", verify, embedding, repeats=5)
            print(f"  find takes {seconds(partial(users.find, samples, 16_000)):.2f} s")
            removal = min(seconds(partial(users.remove, f"user {count - i}")) for i in range(1, 10))
            size = path.stat().st_size / 1e6
            print(f"  remove takes {1e3 * removal:.1f} ms, in a file of {size:.2f} MB")
            backup = seconds(partial(users.backup, Path(folder, f"{count}.db")))
            print(f"  backup takes {1e3 * backup:.1f} ms")


def split(_):
    """Verify between two parties, against embedding 3 s with GE2E. Both use one core."""
    if not peer("tenseal"):
        return
    encoder = roe.GE2E.from_pretrained()
    wave = speech(3)
    sizes = []
    y = encoder.embed(wave, preprocess=False)
    holder = roe.split.KeyHolder(KEY.derive("holder"), attempts=None)

    def ask(message):
        reply = holder.answer(message)
        sizes.append(len(message) + len(reply))
        return reply

    stored = roe.split.enroll(y, KEY, ask, context="alice").to_bytes()
    work = partial(roe.split.verify, stored, y, KEY, ask, threshold=0.5, context="alice")
    race(
        "split.verify, both parties",
        work,
        lambda: encoder.embed(wave, preprocess=False),
        repeats=10,
    )
    print(f"  {len(stored)} bytes stored, {sum(sizes[-3:]) / 1e3:.0f} kB of messages an attempt")


def importing(_):
    """Import roe and numpy, each in a new interpreter."""

    def run(module):
        check = "import sys; assert not {'torch', 'numba'} & set(sys.modules)"
        subprocess.run([sys.executable, "-c", f"import {module}; {check}"], check=True)

    race("import roe", lambda: run("roe"), lambda: run("numpy"))
