"""Audit the paper's RoE and dense RoE, or other schemes, for the ISO/IEC 24745 properties.

    python examples/privacy_audit.py [--embeddings FILE.npz] [--schemes WTA IoM] [--out FOLDER]

With no arguments it runs offline on the built-in CAM++ embeddings.
"""

import argparse
from pathlib import Path

from options import add_data_options, load_data, run

import roe
from roe.schemes.registry import standalone_schemes

SCHEMES = standalone_schemes()


def main(args):
    """Print each scheme's audit, then their summaries in one table."""
    data = load_data(args)
    audits = {}
    for name in args.schemes:
        audit = audits[name] = roe.privacy.audit(data, SCHEMES[name](), n_jobs=args.jobs)
        print(f"{f' {name} ':=^100}\n{audit}\n", flush=True)
        if args.out:
            args.out.mkdir(parents=True, exist_ok=True)
            audit.to_json(args.out / f"{name}.json")
            audit.plot().savefig(args.out / f"{name}.png")
    print(roe.evaluation.compare(audits))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_data_options(parser)
    parser.add_argument("--schemes", nargs="+", choices=SCHEMES, default=["RoE", "DenseRoE"])
    parser.add_argument("--out", type=Path, help="a folder for each audit's JSON and plots")
    parser.add_argument("--jobs", type=int, help="how many workers")
    run(main, parser)
