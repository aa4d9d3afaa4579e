"""Measure roe's speed as ratios to baselines and peers, and its memory and growth with size.

    python examples/benchmark.py [hashing matching ...] [--folder RECORDINGS] [--encoder FILE.onnx]

Work and baseline run in turn in this process, and each ratio is that of their best times. A peer
that is not installed is left out. The whole takes about ten minutes and 6 GB.
"""

import argparse
import os
import platform
from pathlib import Path

from benchmarks import codes, coverage, encoders, experiments, releases, services
from options import add_encoder_options, run

BENCHMARKS = {
    "hashing": codes.hashing,
    "matching": codes.matching,
    "search": codes.search,
    "verify": services.verify,
    "verifier": services.verifier,
    "split": services.split,
    "import": services.importing,
    "ge2e": encoders.ge2e,
    "onnx": encoders.onnx,
    "list": encoders.lists,
    "rawnet3": encoders.rawnet3,
    "trials": experiments.trials,
    "spoofs": experiments.spoofs,
    "network": experiments.network,
    "results": experiments.results,
    "training": experiments.training,
    "scaling": experiments.scaling,
    "memory": experiments.memory,
    "calibrate": releases.calibrate,
    "audit": releases.audit,
    "comparison": releases.comparison,
    "coverage": coverage.coverage,
}


def main(args):
    """Run the chosen benchmarks, or all."""
    if set(args.names) - set(BENCHMARKS):
        raise SystemExit(f"The benchmarks are: {' '.join(BENCHMARKS)}")
    print(f"{platform.platform()}, {os.cpu_count()} cores\n{'':<46}{'roe':>12} {'baseline':>12}")
    for name in args.names or BENCHMARKS:
        BENCHMARKS[name](args)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help=" ".join(BENCHMARKS))
    parser.add_argument("--folder", default=Path(__file__).with_name("demo_voices"))
    parser.add_argument("--embeddings", metavar="FILE", help="the population for coverage")
    parser.add_argument("--previous", type=Path, metavar="CHECKOUT", help="another release")
    add_encoder_options(parser)
    run(main, parser)
