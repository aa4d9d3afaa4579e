"""Put protection schemes side by side: one table, and one figure of accuracy against leakage.

    python examples/compare_schemes.py                              # built-in CAM++ embeddings
    python examples/compare_schemes.py mine.npz --scheme my_scheme.py:MyScheme
    python examples/compare_schemes.py crema.npz --attributes speakers.csv --attribute sex

This is a command line for roe.compare_schemes. It takes about a minute on two cores.
"""

import argparse
import runpy
from pathlib import Path

from options import run

import roe
from roe.schemes.registry import standalone_schemes

BUILT_IN = standalone_schemes()


def load_scheme(place):
    """Return the scheme that "file.py:Name" names: an instance, or a class to call."""
    path, _, name = place.rpartition(":")
    if not Path(path).is_file() or name not in (names := runpy.run_path(path)):
        raise SystemExit(
            f"--scheme takes a Python file and a name in it, as in mine.py:Mine: {place}"
        )
    return names[name]() if isinstance(names[name], type) else names[name]


def main(args):
    """Measure every scheme, and write the table and the figure."""
    data = roe.datasets.builtin("campp")
    if args.embeddings:
        data = roe.datasets.load_embeddings(args.embeddings, args.utt2spk)
    schemes = [*(BUILT_IN[name]() for name in args.built_in), *map(load_scheme, args.scheme)]
    attributes = args.attributes and roe.datasets.read_attributes(args.attributes, args.attribute)
    report = roe.compare_schemes(
        data, schemes, attributes=attributes, effort=args.effort, fmr=args.fmr, n_jobs=args.jobs
    )
    args.out.mkdir(parents=True, exist_ok=True)
    report.to_markdown(args.out / "comparison.md")
    report.to_latex(args.out / "comparison.tex")
    report.to_csv(args.out / "comparison.csv")
    report.plot().savefig(args.out / "comparison.png")
    print(f"\n{report}\n\nWrote comparison.md, .tex, .csv and .png in {args.out}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("embeddings", nargs="?", help="any file that load_embeddings reads")
    parser.add_argument("--utt2spk", metavar="FILE", help="the speakers, if the file has none")
    parser.add_argument(
        "--scheme",
        action="append",
        default=[],
        metavar="FILE.py:NAME",
        help="a custom scheme to add",
    )
    parser.add_argument(
        "--attributes", type=Path, metavar="FILE.csv", help="labels by speaker or id"
    )
    parser.add_argument("--attribute", metavar="COLUMN", help="one column; by default all")
    names = list(BUILT_IN)
    parser.add_argument(
        "--built-in", nargs="+", choices=names, default=names, help="by default all"
    )
    parser.add_argument("--fmr", type=float, default=1e-3, help="raise it for a small data set")
    parser.add_argument("--effort", type=float, default=1.0, help="0.05 gives a quick look")
    parser.add_argument("--jobs", type=int, help="how many workers; by default all cores")
    parser.add_argument("--out", type=Path, default=Path("comparison"), help="a folder to write in")
    run(main, parser)
