"""What importing roe loads, and which of its parts may import which."""

import re
import sys

import pytest

import roe

from support import ROOT, python

LAYERS = (
    "errors _files keys audio encoders hashing matching schemes metrics templates datasets plots "
    "evaluation privacy"
).split()
ONLY = {"audio": {"errors"}, "encoders": {"errors", "audio"}, "metrics": {"errors"}}


def loaded_after(code):
    return set(python("-c", f"import sys, roe; {code}; print(*sys.modules)").split())


def test_importing_roe_loads_nothing_heavy():
    assert not {"torch", "numba", "scipy", "sklearn"} & loaded_after("dir(roe)")


def test_work_on_embeddings_never_loads_torch():
    loaded = loaded_after(
        "d = roe.datasets.builtin(); roe.evaluate(d, roe.DenseRoE(), n_keys=1); roe.privacy.audit; "
        "roe.enroll(d.embeddings[0], roe.Key.generate(), context='a')"
    )
    assert "numba" in loaded
    assert "torch" not in loaded


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_one_way(layer):
    source = ROOT / "src" / "roe"
    text = "".join(
        path.read_text("utf-8")
        for path in [*source.glob(f"{layer}.py"), *source.glob(f"{layer}/**/*.py")]
    )
    imported = set(re.findall(r"^ *from roe(?:\.| import )(\w+)", text, re.M))
    assert text
    assert imported - {layer, "__version__"} <= ONLY.get(layer, set(LAYERS[: LAYERS.index(layer)]))


@pytest.mark.parametrize(
    ("modules", "extra", "call"),
    [
        (["matplotlib", "matplotlib.pyplot"], "plot", lambda: roe.plots.det({"a": ([1], [0])})),
    ],
)
def test_a_missing_extra_is_named(modules, extra, call, monkeypatch):
    for module in modules:
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(roe.errors.DependencyError, match=rf"\[{extra}\]"):
        call()
