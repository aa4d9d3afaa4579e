"""Audit the paper's RoE and dense RoE, or other schemes, for the ISO/IEC 24745 properties.

    python examples/privacy_audit.py [--embeddings FILE.npz] [--schemes WTA IoM] [--out FOLDER]

With no arguments it runs offline on the built-in embeddings.
"""

import argparse
import sys
from pathlib import Path

import roe
from roe.evaluation import Report, Table

SCHEMES = ["RoE", "WTA", "IoM", "GRPIoM", "BioHash", "DenseRoE"]
SUMMARY = {
    "Scheme": "",
    "D_sys, no key": ".3f",
    "Floor": ".3f",
    "Linkable": "",
    "D_sys, keys": ".2f",
    "Inverse cosine": ".3f",
    "Same %": ".0f",
    "Renewed %": ".0f",
    "Unprotected %": ".0f",
    "Cosine from 128": ".3f",
}


def summarise(name, audit):
    """Return the headline figures of one audit."""
    links, one = audit.worst_without_keys, audit.irreversibility["Inversion"]
    linkage = links.d_sys, links.noise_floor, "yes" if links.linkable else "no"
    rates = (100 * rate for rate in (one.same, one.renewed, one.unprotected))
    many = audit.multiplicity["With keys"][128]
    return name, *linkage, audit.worst_with_keys.d_sys, one.cosine, *rates, many.cosine


def main(args):
    """Print each scheme's audit, then a summary."""
    data = (
        roe.datasets.load_embeddings(args.embeddings) if args.embeddings else roe.datasets.builtin()
    )
    rows = []
    for name in args.schemes:
        audit = roe.privacy.audit(data, getattr(roe, name)())
        print(f"{f' {name} ':=^100}\n{audit}\n", flush=True)
        rows.append(summarise(name, audit))
        if args.out:
            args.out.mkdir(parents=True, exist_ok=True)
            audit.to_json(args.out / f"{name}.json")
            audit.plot().savefig(args.out / f"{name}.png")
    print(Report([Table("Summary", SUMMARY, rows)], [], {}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--embeddings", metavar="NPZ")
    parser.add_argument("--schemes", nargs="+", choices=SCHEMES, default=["RoE", "DenseRoE"])
    parser.add_argument("--out", type=Path, help="a folder for each audit's JSON and plots")
    try:
        main(parser.parse_args())
    except roe.RoeError as error:
        sys.exit(str(error))
