"""Rebuild the paper's Tables 1 to 3, with its figures beside ours.

    python examples/paper_tables.py                           # built-in CAM++ embeddings, offline
    python examples/paper_tables.py --embeddings voxceleb1-test-ecapa.npz --trials veri_test2.txt
    python examples/paper_tables.py --timit TIMIT --encoder rawnet3
    python examples/paper_tables.py --voxceleb1 vox1 --trials veri_test2.txt --encoder rawnet3
    python examples/paper_tables.py --voxceleb1 vox1 --trials veri_test2.txt --check-rawnet3

The paper's summary gives no p, and no t for Tables 1 and 2: p=2 and t=2 are used here, unless
--p and --t say otherwise. The nearest reading that works is --p 1 --t k/2.
"""

import argparse
import sys

import numpy as np
from options import add_data_options, embed, load_data, run

import roe
from roe.evaluation import Report, Table

METHODS = {"WTA": roe.WTA, "IoM": roe.IoM, "RoE": roe.RoE}
WINDOWS = (8, 16, 32, 64)
ANCHORED = [*(roe.AnchoredRoE(k=k) for k in (*WINDOWS, 128)), roe.AnchoredRoE(t=0)]
SOURCES = ("Here", "Paper, VoxCeleb1", "Paper, TIMIT")
DENSE = [roe.DenseRoE(k=k) for k in (256, 16, 4)]

# Nguyen-Le et al., Pattern Recognition 159 (2025) 111107, in per cent: VoxCeleb1, then TIMIT.
PAPER_EER = {
    "WTA": ((7.51, 6.03, 5.23, 3.61), (5.15, 4.72, 2.61, 1.82)),
    "IoM": ((4.82, 3.94, 3.23, 2.01), (3.12, 2.03, 1.31, 0.93)),
    "RoE": ((4.21, 3.2, 1.53, 1.14), (2.02, 1.11, 0.84, 0.7)),
}
PAPER_TMR = {
    "WTA": ((85.16, 86.18, 87.45, 88.51), (86.27, 87.19, 88.62, 89.10)),
    "IoM": ((89.07, 89.84, 90.75, 91.59), (89.89, 90.57, 91.38, 94.18)),
    "RoE": ((93.61, 94.67, 96.23, 96.78), (95.63, 96.24, 97.01, 98.47)),
}
PAPER_SOFT = {  # EER and TMR with soft matching, then without
    "WTA": ((1.83, 90.27, 9.34, 79.26), (1.32, 91.07, 8.75, 82.05)),
    "IoM": ((1.21, 92.76, 8.26, 81.24), (0.61, 95.62, 7.60, 83.48)),
    "RoE": ((0.92, 97.40, 7.56, 85.68), (0.53, 98.81, 5.98, 84.91)),
}


def make_scheme(name, k, args, soft=True):
    """Return a method at a window size, with the p and t of the options."""
    t = (k // 2 if args.t == "k/2" else args.t) if soft else 0
    copies = {"WTA": {}, "IoM": {"p": max(2, args.p)}, "RoE": {"p": args.p}}  # IoM with p=1 is WTA
    return METHODS[name](k=k, t=t, **copies[name])


def tolerance(text):
    """Check the option --t."""
    return text if text == "k/2" else int(text)


def beside_the_paper(title, columns, ours, papers):
    """Return a table with the methods as rows: first as measured here, then as published."""
    rows = [(SOURCES[0], name, *figures) for name, figures in ours.items()]
    for number, source in enumerate(SOURCES[1:]):
        rows += [(source, name, *both[number]) for name, both in papers.items()]
    return Table(title, {"Source": "", "Method": ""} | dict.fromkeys(columns, ".2f"), rows)


def window_table(result, args, title, measure, paper):
    """Return the paper's Table 1 or 2, with a column for each k."""
    ours = {
        name: [100 * getattr(result[make_scheme(name, k, args)], measure) for k in WINDOWS]
        for name in METHODS
    }
    return beside_the_paper(title, [f"k={k}" for k in WINDOWS], ours, paper)


def soft_matching_table(result, args):
    """Return the paper's Table 3."""
    ours = {}
    for name in METHODS:
        rows = [result[make_scheme(name, 128, args, soft)] for soft in (True, False)]
        ours[name] = [100 * rate for row in rows for rate in (row.eer, row.tmr)]
    title = "EER and TMR (%) with soft matching and without it, m=512, k=128"
    columns = ["EER, soft", "TMR, soft", "EER, t=0", "TMR, t=0"]
    return beside_the_paper(title, columns, ours, PAPER_SOFT)


def rank_table(data, trials, args):
    """Return how far RoE's ranks move between two recordings of one speaker."""
    enrolments, pairs = trials.locate(data.ids, data.ids, "the embeddings")
    left, right = pairs[trials.labels][:10_000].T
    rows = []
    for k in (*WINDOWS, 128):
        scheme = make_scheme("RoE", k, args)
        key = roe.Key.from_seed(0)
        a, b = (scheme.hash(data.embeddings[some], key) for some in (enrolments[left, 0], right))
        gaps = np.abs(a.astype(int) - b)
        rows.append((k, scheme.t, float(np.median(gaps)), 100 * np.mean(gaps <= scheme.t)))
    layout = {"k": "d", "t": "d", "Median difference": ".0f", "Within t %": ".0f"}
    return Table("RoE's ranks in mated pairs", layout, rows)


def extensions_table(result):
    """Return the baseline, dense RoE and anchored RoE, which the paper does not have."""
    rows = [
        (row.name, row.code_bytes, *(100 * rate for rate in (row.eer, *row.intervals.eer, row.tmr)))
        for row in result.select([result.baseline, *DENSE, *ANCHORED])
    ]
    rates = dict.fromkeys(["EER %", "EER low", "EER high", "TMR %"], ".2f")
    return Table(
        "Unprotected, and the extensions of roe",
        {"Scheme": "", "Bytes": "d"} | rates,
        rows,
        intervals={"EER %": ("EER low", "EER high")},
    )


def paper_tables(data, trials, args):
    """Evaluate every setting of the three tables."""
    schemes = [make_scheme(name, k, args) for name in METHODS for k in WINDOWS]
    schemes += [make_scheme(name, 128, args, soft) for name in METHODS for soft in (True, False)]
    result = roe.evaluate(
        data,
        list(dict.fromkeys(schemes + DENSE + ANCHORED)),
        trials,
        scenarios=args.scenario,
        n_keys=args.keys,
        n_jobs=args.jobs,
    )
    tables = [
        window_table(result, args, "EER (%), m=512", "eer", PAPER_EER),
        window_table(result, args, "TMR (%) at FMR 0.1 %, m=512", "tmr", PAPER_TMR),
        soft_matching_table(result, args),
        extensions_table(result),
        rank_table(data, result.baseline.trials, args),
    ]
    source = ", ".join(
        data.info[name] for name in ("corpus", "encoder", "file") if name in data.info
    )
    notes = [
        f"Here: {source}; {result.baseline.trials}; {args.scenario} keys, mean of {args.keys}.",
        f"Here p={args.p} for RoE and t={args.t}. The paper's Table 3 has t=2.",
        "The paper used RawNet3 on VoxCeleb1 and TIMIT; other data tests only its method.",
        *result.notes[3:],
    ]
    return Report(tables, notes, result.settings)


def make_report(args):
    """Find or compute the embeddings that the options name, and return the report."""
    trials = roe.datasets.read_trials(args.trials) if args.trials else None
    if args.voxceleb1:
        corpus = roe.datasets.voxceleb1(args.voxceleb1, trials)
    elif args.timit:
        corpus = roe.datasets.timit(args.timit)
    elif args.librispeech:
        corpus = roe.datasets.librispeech(args.librispeech)
    elif args.folder:
        corpus = roe.datasets.folder(args.folder)
    else:
        return paper_tables(load_data(args), trials, args)
    if trials:
        trials.locate(corpus.ids, corpus.ids, corpus.name)  # name missing files before any work
    if args.check_rawnet3:
        encoder = roe.RawNet3.from_pretrained(args.checkpoint, device=args.device)
        options = {"cache": args.cache or False, "n_jobs": args.jobs}
        return roe.evaluation.rawnet3_benchmark(corpus, encoder, **options)
    data = embed(corpus, args, n_jobs=args.jobs)
    return paper_tables(data, trials and trials.restricted_to(data.ids), args)


def main(args):
    """Print the report in the chosen format."""
    if args.check_rawnet3 and not (args.voxceleb1 and args.trials):
        sys.exit("--check-rawnet3 needs --voxceleb1 and --trials.")
    report = make_report(args)
    print(report if args.format == "text" else getattr(report, f"to_{args.format}")())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    source = add_data_options(parser)
    for name in ("voxceleb1", "timit", "librispeech"):
        source.add_argument(f"--{name}", metavar="ROOT")
    parser.add_argument("--trials", help="a trial list; by default, trials are made from labels")
    parser.add_argument("--scenario", choices=["stolen", "per-user"], default="stolen")
    parser.add_argument("--p", type=int, default=2, help="permuted copies in each product")
    parser.add_argument("--t", type=tolerance, default=2, help="the tolerance: a number, or k/2")
    parser.add_argument("--keys", type=int, default=5, help="how many keys to average over")
    parser.add_argument("--jobs", type=int, help="how many workers")
    parser.add_argument(
        "--format", choices=["text", "markdown", "latex", "csv", "json"], default="text"
    )
    parser.add_argument(
        "--check-rawnet3",
        action="store_true",
        help="run RawNet3's published protocol instead, which should give 0.89 %%",
    )
    run(main, parser)
