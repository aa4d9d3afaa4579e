"""Calibration, the audit and the comparison, against another release. Each run is a new process."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import report, seconds

HERE = Path(__file__).resolve().parents[2]
FOUR_SCHEMES = ["--built-in", "RoE", "DenseRoE", "BioHash", "IMM"]


def race_releases(name, args, arguments, warm_up=None):
    """Run Python with the arguments that a checkout gives, in this one and in --previous.

    The time that Python takes with the arguments in `warm_up` is subtracted.
    """
    if not args.previous:
        print(f"Left out: {name}, which needs --previous CHECKOUT.")
        return

    def run(root, given):
        environment = {**os.environ, "PYTHONPATH": str(root / "src")}
        with tempfile.TemporaryDirectory() as folder:
            options = {"cwd": folder, "env": environment, "check": True, "capture_output": True}
            return seconds(lambda: subprocess.run([sys.executable, *given], **options))

    def cost(root):
        if warm_up is None:
            return run(root, arguments(root))
        start = min(run(root, warm_up) for _ in range(2))  # the first may compile the kernels
        return run(root, arguments(root)) - start

    report(name, cost(HERE), cost(args.previous.resolve()))


def audit(args):
    """Run the default audit of RoE and of dense RoE."""
    for scheme in ("RoE", "DenseRoE"):
        code = f"import roe; roe.privacy.audit(roe.datasets.builtin('campp'), roe.{scheme}())"
        race_releases(f"Audit of {scheme}", args, lambda _, code=code: ["-c", code])


def calibrate(args):
    """Calibrate dense RoE and RoE on the built-in embeddings."""
    for scheme in ("DenseRoE", "RoE"):
        call = f"roe.calibrate(data, roe.{scheme}())\n"
        first = f"import roe\ndata = roe.datasets.builtin('campp')\n{call}"
        more = ["-c", first + 10 * call]
        name = f"calibrate, {scheme}, ten times"
        race_releases(name, args, lambda _, more=more: more, warm_up=["-c", first])


def comparison(args):
    """Compare four schemes, and then all the built-in ones."""
    script = "examples/compare_schemes.py"
    race_releases("Comparison of four schemes", args, lambda root: [root / script, *FOUR_SCHEMES])
    race_releases("Comparison of all schemes", args, lambda root: [root / script])
