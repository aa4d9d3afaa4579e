"""Measure what happens when a recording holds more than one speaker.

    python examples/one_speaker.py FOLDER [--encoder model.onnx]

FOLDER has a subfolder for each speaker, with three recordings or more, and 20 speakers or more.
"""

import argparse

import numpy as np
from options import add_encoder_options, load_corpus, load_encoder, run

import roe


def level(wave):
    """Return the root mean square."""
    return np.sqrt(np.mean(np.square(wave)))


def with_background(wave, voice, decibels):
    """Add a voice that is so much quieter than the speaker."""
    voice = np.resize(voice, len(wave))
    return wave + voice * level(wave) / level(voice) * 10 ** (-decibels / 20)


def show_refusals(users, paths):
    """Print how many enrolments a verifier refuses, given each speaker's files."""
    waves = [[np.asarray(roe.preprocess(path)) for path in own] for own in paths]
    pairs = [(a, b) for step in (1, 2) for a, b in zip(waves, waves[step:], strict=False)]
    cases = {
        "One person, one recording": [[wave] for own in waves for wave in own],
        "One person, two sessions joined": [[np.r_[own[0], own[-1]]] for own in waves],
        "One person, three recordings": [[own[0], own[len(own) // 2], own[-1]] for own in waves],
        "Two people in turn": [[np.r_[a[0], b[0]]] for a, b in pairs],
        "One of three recordings by another": [[a[0], a[-1], b[0]] for a, b in pairs],
        "Two recordings by each": [[a[0], a[-1], b[0], b[-1]] for a, b in pairs],
    }
    for name, enrolments in cases.items():
        refused = 0
        for recordings in enrolments:
            try:
                users.enroll("user", recordings, sample_rate=16_000, replace=True)
            except roe.errors.TwoVoicesError:
                refused += 1
        print(f"{name}: a verifier refuses {refused} of {len(enrolments)}.")


def main(args):
    """Print how often such recordings are accepted, at a threshold set on clean ones."""
    encoder = load_encoder(args)
    corpus = load_corpus(args.folder)
    data = roe.datasets.embed(corpus, encoder, cache=args.cache or False)
    point = roe.calibrate(data)
    threshold = point.threshold
    key = roe.Key.generate()
    recordings = {}
    for speaker, path in zip(corpus.speakers, corpus.paths, strict=True):
        recordings.setdefault(speaker, []).append(path)
    firsts = [np.asarray(roe.preprocess(paths[0])) for paths in recordings.values()]
    lasts = encoder.embed([paths[-1] for paths in recordings.values()])

    def accepted(enrolled, probes):
        scheme = roe.DenseRoE()
        return scheme.score_all(scheme.hash(enrolled, key), probes, key) >= threshold

    def embed(waves):
        return encoder.embed(waves, sample_rate=16_000)

    print(f"{len(firsts)} speakers, at an FMR of 0.1 % on clean recordings.")
    print(f"One speaker: {accepted(embed(firsts), lasts).diagonal().mean():.0%} of owners pass.")
    following = firsts[1:] + firsts[:1]
    in_turn = [np.concatenate(pair) for pair in zip(firsts, following, strict=True)]
    passes = accepted(embed(in_turn), lasts)
    both = np.stack([passes.diagonal(), np.roll(passes, -1, axis=1).diagonal()])
    print(
        f"Two speakers in turn: {both.mean():.0%} of the two pass, "
        f"and both in {both.all(axis=0).mean():.0%} of the templates."
    )
    show_refusals(roe.Verifier(key, point.adapt(data), encoder), list(recordings.values()))
    for decibels in (20, 10, 5, 0):
        rates = []
        for number in range(3):  # each of three speakers is the background of all the others
            mixed = embed([with_background(wave, firsts[number], decibels) for wave in firsts[3:]])
            rates.append(accepted(mixed, mixed)[~np.eye(len(mixed), dtype=bool)].mean())
        print(f"A shared voice {decibels} dB below: {np.mean(rates):.1%} of strangers match.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    add_encoder_options(parser)
    run(main, parser)
