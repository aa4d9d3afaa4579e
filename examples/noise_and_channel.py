"""Measure two remedies for noise and other channels: soft matching, and a map trained on them.

    python examples/noise_and_channel.py FOLDER [PLOT.png] [--encoder model.onnx]

FOLDER holds speaker/session/recording, as LibriSpeech's dev-clean does.
"""

import argparse
from functools import partial

import numpy as np
from options import add_encoder_options, load_corpus, load_encoder, run

import roe
from roe.evaluation import Report, Table

CHANNELS = {
    "Telephone": roe.audio.telephone,
    "Random channel": partial(roe.audio.random_channel, seed=1),
    "Reverberation": roe.audio.reverberate,
    "SNR 10 dB": partial(roe.audio.add_noise, snr_db=10),
}


def measure_fold(train, clean, degraded):
    """Return each condition's EER and FMR: for the plain cosine, and after the fitted map."""
    fitted = roe.fit(roe.DenseRoE(), train)

    def cosines(enrolments, probes):
        usable = trials.restricted_to(enrolments.ids, probes.ids)
        return roe.evaluate(enrolments, fitted, usable, probes=probes, n_keys=1).rows[:2]

    trials = roe.datasets.make_trials(clean)
    fmr = max(0.001, 1 / np.sum(~trials.labels))
    thresholds = [roe.metrics.threshold_at_fmr(row.non_mated, fmr) for row in cosines(clean, clean)]
    figures = []
    for data in (clean, *degraded):
        eers = [row.eer for row in cosines(clean, data)]
        rows = zip(cosines(data, data), thresholds, strict=True)
        figures.append([*eers, *(np.mean(row.non_mated >= limit) for row, limit in rows)])
    return figures


def compare_with_augmented_map(embed):
    """Train a map on degraded copies of half of the speakers, and test it on the other half."""
    augmented = embed(augment=8)
    clean = embed()
    degraded = [embed(degrade=channel) for channel in CHANNELS.values()]
    speakers = np.unique(clean.speakers)
    folds = [
        measure_fold(
            augmented[~np.isin(augmented.speakers, tested)],
            clean[np.isin(clean.speakers, tested)],
            degraded,
        )
        for tested in (speakers[::2], speakers[1::2])
        if len(tested) > 1
    ]
    if not folds:
        raise SystemExit("Training a map and testing it takes three speakers.")
    names = ["EER %, plain", "EER %, fitted", "FMR %, plain", "FMR %, fitted"]
    lines = zip(["Clean", *CHANNELS], 100 * np.mean(folds, axis=0), strict=True)
    table = Table(
        "The cosine, plain and after a map that is fitted on augmented data",
        {"Condition": ""} | dict.fromkeys(names, ".2f"),
        [(name, *figures) for name, figures in lines],
    )
    note = "EER: only the probe is degraded. FMR: both sides are, at the clean threshold."
    return Report([table], [note], {})


def main(args):
    """Print both experiments."""
    corpus = load_corpus(args.folder)
    encoder = load_encoder(args)
    cache = args.cache or False
    result = roe.evaluation.robustness(
        corpus,
        encoder,
        [*(roe.RoE(t=t) for t in (0, 2, 8, 32, 127)), roe.DenseRoE()],
        snrs=(30, 20, 10, 5),
        channels={name: CHANNELS[name] for name in ("Reverberation", "Telephone")},
        cache=cache,
    )
    print(result, end="\n\n")
    if args.plot:
        result.plot_snr().figure.savefig(args.plot)
    print(compare_with_augmented_map(partial(roe.datasets.embed, corpus, encoder, cache=cache)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("plot", nargs="?")
    add_encoder_options(parser)
    run(main, parser)
