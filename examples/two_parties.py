"""Verify between two parties, see what a thief gets, and rotate the key holder's key.

    python examples/two_parties.py [FOLDER] [--encoder model.onnx]

It needs the "split" extra. The holder runs in a process of its own, at the end of a pipe. In a real
service it runs on another machine, behind a transport such as mutual TLS.
"""

import argparse
import multiprocessing
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from options import add_voices_options, calibrate, embed_voices, run

import roe


def serve(connection, key_files):
    """Be the key holder: answer messages until the service hangs up."""
    for path in key_files:
        if not path.exists():
            roe.Key.generate().save(path)
    newest, *previous = map(roe.Key.load, key_files)
    holder = roe.split.KeyHolder(newest, previous, attempts=None)  # a service keeps the default
    with suppress(EOFError):
        while True:
            try:
                connection.send_bytes(holder.answer(connection.recv_bytes()))
            except roe.RoeError:
                connection.send_bytes(b"")  # which the service takes for a failure


@contextmanager
def holder_process(*key_files):
    """Start a key holder, and yield the function that reaches it."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=serve, args=(theirs, key_files))
    process.start()
    theirs.close()

    def ask(message):
        ours.send_bytes(message)
        if not ours.poll(60):
            raise TimeoutError("no reply in a minute")
        return ours.recv_bytes()

    try:
        yield ask
    finally:
        ours.close()
        process.join()


def show_thefts(x, templates, key, holder_key, context):
    """Invert each stolen template after taking off all that one stolen key can."""
    from roe.split.format import open_share
    from roe.split.holder import issue

    def cosine(name, estimate):
        return estimate @ x[name] / np.linalg.norm(estimate) / np.linalg.norm(x[name])

    found = {}
    for name, stored in templates.items():
        ordinary = roe.enroll(x[name], key, context=context(name))
        hash_key = ordinary.derived_key(key, context(name))
        # Each thief gets more than they would have: the holder's salt and label are handed to them.
        share, codes = open_share(stored, key, context(name)), roe.split.SplitTemplate(stored).codes
        holders_pad = issue(holder_key, share.ticket[8:24], share.label, len(codes))[1]
        estimates = {
            "An ordinary template and its key": roe.privacy.invert(
                ordinary.scheme, ordinary.codes, hash_key, ordinary.dim
            ),
            "A two-party template and the service's key": share.values.view(np.int16),
            "A two-party template and the holder's key": (codes + holders_pad).view(np.int16),
            "A two-party template and both keys": (share.values + holders_pad).view(np.int16),
        }
        for theft, estimate in estimates.items():
            found.setdefault(theft, []).append(cosine(name, estimate.astype(float)))
    print("\nA thief's estimate of the voice, as its mean cosine to the truth:")
    for theft, cosines in found.items():
        print(f"  {theft:<44}{np.mean(cosines):6.2f}")


def main(args):
    """Run the life of some two-party templates."""
    data, voices = embed_voices(args)
    point, key = calibrate(data, roe.split.Masked()), roe.Key.generate()
    first = {name: voice[0] for name, voice in voices.items()}

    def context(name):
        return name, data.info["encoder"], 1

    def accepts(name, stored, y, ask):
        return roe.split.verify(stored, y, key, ask, threshold=point, context=context(name))

    def report(templates, ask):
        for name, stored in templates.items():
            own = [accepts(name, stored, y, ask) for y in voices[name][1:]]
            others = [accepts(name, stored, voices[n][-1], ask) for n in voices if n != name]
            print(
                f"{name}: {len(stored)} bytes; owner accepted {sum(own)}/{len(own)}, "
                f"others rejected {others.count(False)}/{len(others)}"
            )

    with tempfile.TemporaryDirectory() as folder:
        old, new = Path(folder) / "old.key", Path(folder) / "new.key"
        with holder_process(old) as ask:
            templates = {
                name: roe.split.enroll(x, key, ask, context=context(name)).to_bytes()
                for name, x in first.items()
            }
            report(templates, ask)
        show_thefts(first, templates, key, roe.Key.load(old), context)

        with holder_process(new, old) as ask:
            moved = {
                name: roe.split.rekey(stored, key, ask, context=context(name)).to_bytes()
                for name, stored in templates.items()
            }
        print("\nThe holder has a new key, and has deleted the old one.")
        old.unlink()
        with holder_process(new) as ask:
            report(moved, ask)
            name = next(iter(templates))
            try:
                accepts(name, templates[name], first[name], ask)
            except roe.errors.AuthenticationError as error:
                print(f"An old template fails: {error}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_voices_options(parser)
    run(main, parser)
