"""What a service waits for: importing roe and verifying a claim."""

import subprocess
import sys

import roe
from benchmarks.timing import KEY, race, speech


def verify(_):
    """Verify from a template's bytes, against embedding 3 s with GE2E."""
    encoder, wave = roe.GE2E.from_pretrained(), speech(3)
    y, context = encoder.embed(wave), ("alice", encoder.id, "1")
    stored = roe.enroll(y, KEY, context=context).to_bytes()

    def work():
        return roe.verify(roe.Template.from_bytes(stored), y, KEY, threshold=0.5, context=context)

    race("verify", work, lambda: encoder.embed(wave), repeats=20)


def importing(_):
    """Import roe and numpy, each in a new interpreter."""

    def run(module):
        check = "import sys; assert not {'torch', 'numba'} & set(sys.modules)"
        subprocess.run([sys.executable, "-c", f"import {module}; {check}"], check=True)

    race("import roe", lambda: run("roe"), lambda: run("numpy"))
