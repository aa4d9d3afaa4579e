"""Go from recordings to decisions: adapt, enrol, verify, lock out, change the key and remove.

    python examples/enroll_verify.py [FOLDER] [--encoder rawnet3] [--checkpoint model.pt]

FOLDER is LibriSpeech, or has a subfolder for each speaker. By default it is three synthetic voices.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from options import add_encoder_options, load_corpus, load_encoder, run

import roe

FEWEST_SPEAKERS = 14  # half of them calibrate, and an FMR of 1 % takes 7
ENOUGH_SPEAKERS = 40  # likewise for 0.1 %
SAMPLE_SIZE = 10


def calibrate(corpus, encoder, cache):
    """Return an operating point, and the recordings that are left to try it on."""
    speakers = np.unique(corpus.speakers)
    if len(speakers) >= FEWEST_SPEAKERS:
        print("1. Calibrate on half of the speakers")
        is_user = np.isin(corpus.speakers, speakers[::2])
        others = roe.datasets.embed(corpus[~is_user], encoder, cache=cache)
        fmr = 0.001 if len(speakers) >= ENOUGH_SPEAKERS else 0.01
        return roe.calibrate(others, fmr=fmr), corpus[is_user]
    for others in map(roe.datasets.builtin, ("ge2e", "campp")):
        if others.encoder == encoder.id:
            print("1. Calibrate on the built-in embeddings of other speakers, from this encoder")
            return roe.calibrate(others, fmr=0.01), corpus
    print("1. Calibrate on these same few speakers, which shows the calls and measures nothing")
    return roe.calibrate(roe.datasets.embed(corpus, encoder, cache=cache), fmr=0.1), corpus


def sample_of(corpus):
    """Return the first recording of each of a few speakers."""
    firsts = np.unique(corpus.speakers, return_index=True)[1]
    return corpus[np.isin(np.arange(len(corpus)), firsts[:SAMPLE_SIZE])]


def enroll_everyone(users, corpus):
    """Enrol each speaker's first recording, and return their recordings from other sessions."""
    later = {}
    for name, first in zip(*np.unique(corpus.speakers, return_index=True), strict=True):
        try:
            users.enroll(name, corpus.paths[first])
        except (roe.errors.AudioError, roe.errors.TwoVoicesError) as error:
            print(f"  {name} is left out. {error}")
            continue
        is_later = (corpus.speakers == name) & (corpus.groups != corpus.groups[first])
        later[str(name)] = [corpus.paths[row] for row in np.flatnonzero(is_later)]
    print(f"  {len(users)} users, with one recording each")
    return later


def verify_everyone(users, later):
    """Try each recording under its speaker's name, and under two other names."""
    owners = []
    impostors = []
    for name, paths in later.items():
        others = [other for other in users if other != name]
        for number, path in enumerate(paths):
            try:
                wave = roe.preprocess(path)
                owners.append(users.verify(name, wave).accepted)
            except roe.errors.AudioError as error:
                print(f"  Left out: {error}")
                continue
            claimed = np.roll(others, len(owners) + number)[:2]
            impostors += [users.verify(other, wave).accepted for other in claimed]
    print(f"  Owners accepted:    {sum(owners)} of {len(owners)}")
    print(f"  Impostors accepted: {sum(impostors)} of {len(impostors)}")


def lock_out(users, name, impostor):
    """Fail until the user is locked, and unlock them."""
    users.unlock(name)
    try:
        for _ in range(11):
            users.verify(name, impostor)
    except roe.errors.LockedError as error:
        print(f"  {error}")
    users.unlock(name)


def main(args):
    """Run the whole life of a verifier."""
    encoder = load_encoder(args)
    cache = args.cache or False
    point, corpus = calibrate(load_corpus(args.folder), encoder, cache)
    print(point)
    print("\n2. Adapt the threshold to a few of the users")
    point = point.adapt(roe.datasets.embed(sample_of(corpus), encoder, cache=cache))
    print(point)
    key = roe.Key.generate()  # key.save(path) keeps it
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "users.db")
        with roe.Verifier(key, point, encoder, path, max_failures=None) as users:
            print("\n3. Enrol, and verify recordings from other sessions")
            later = enroll_everyone(users, corpus)
            verify_everyone(users, later)

        recordings = {name: paths[0] for name, paths in later.items() if paths}
        if len(recordings) < 2:
            raise SystemExit("The rest needs two users who each have a second session.")
        name, *_, other = recordings
        with roe.Verifier(key, point, encoder, path) as users:
            print("\n4. Open the file again, and let an impostor keep trying")
            lock_out(users, name, recordings[other])
            print("\n5. Change the key, and find who speaks")
            users.rekey(roe.Key.generate())  # a real service saves the new key first
            print(f"  A recording of {name} matches {users.find(recordings[name])}")
            users.remove(name)
            print(f"  Once they are removed, it matches {users.find(recordings[name])}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", default=Path(__file__).with_name("demo_voices"))
    add_encoder_options(parser)
    run(main, parser)
