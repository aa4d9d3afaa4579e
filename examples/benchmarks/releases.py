"""The audit and the comparison, against another release. Each run is a new process."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import report, seconds

HERE = Path(__file__).resolve().parents[2]
COMMON = ["RoE", "WTA", "IoM", "GRPIoM", "BioHash", "IMM", "MLPHash", "DenseRoE", "Masked"]


def race_releases(name, args, arguments):
    """Run Python with the arguments that a checkout gives, in this one and in --previous."""
    if not args.previous:
        print(f"Left out: {name}, which needs --previous CHECKOUT.")
        return

    def run(root):
        environment = {**os.environ, "PYTHONPATH": str(root / "src")}
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, *arguments(root)]
            subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)

    report(name, seconds(lambda: run(HERE)), seconds(lambda: run(args.previous.resolve())))


def audit(args):
    """Run the default audit of RoE and of dense RoE."""
    for scheme in ("RoE", "DenseRoE"):
        code = f"import roe; roe.privacy.audit(roe.datasets.builtin('campp'), roe.{scheme}())"
        race_releases(f"Audit of {scheme}", args, lambda _, code=code: ["-c", code])


def comparison(args):
    """Compare the schemes that both releases have."""
    script = "examples/compare_schemes.py"
    race_releases("The comparison", args, lambda root: [root / script, "--built-in", *COMMON])
