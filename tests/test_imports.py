"""What importing roe loads."""

import sys

import pytest

import roe

from support import python


def loaded_after(code):
    return set(python("-c", f"import sys, roe; {code}; print(*sys.modules)").split())


def test_importing_roe_loads_nothing_heavy():
    assert not {"torch", "numba", "scipy", "sklearn"} & loaded_after("dir(roe)")


def test_reading_data_loads_no_compiler(tmp_path):
    (tmp_path / "trials").write_text("1 a b")
    code = f"roe.datasets.read_trials({str(tmp_path / 'trials')!r}); roe.datasets.builtin()"
    assert not {"torch", "numba", "pandas"} & loaded_after(code)


def test_work_on_embeddings_never_loads_torch():
    loaded = loaded_after(
        "d = roe.datasets.builtin(); roe.evaluate(d, roe.DenseRoE(), n_keys=1); roe.privacy.audit; "
        "roe.enroll(d.embeddings[0], roe.Key.generate(), context='a')"
    )
    assert "numba" in loaded
    assert "torch" not in loaded


@pytest.mark.parametrize(
    ("modules", "extra", "call"),
    [
        (["onnxruntime"], "onnx", lambda: roe.OnnxEncoder.from_pretrained()),
        (
            ["tenseal", "tenseal.sealapi"],
            "split",
            lambda: roe.split.ciphertexts.library.__wrapped__(),
        ),
        (["matplotlib", "matplotlib.pyplot"], "plot", lambda: roe.plots.det({"a": ([1], [0])})),
    ],
)
def test_a_missing_extra_is_named(modules, extra, call, monkeypatch):
    for module in modules:
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(roe.errors.DependencyError, match=rf"\[{extra}\]"):
        call()
