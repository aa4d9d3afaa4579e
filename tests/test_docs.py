"""The manual's code and the docstrings' examples run, and every public name is documented."""

import doctest
import importlib
import inspect
import pkgutil
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import roe

from support import ROOT, SHARED, needs_shared, population, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODULES = [importlib.import_module(m.name) for m in pkgutil.walk_packages(roe.__path__, "roe.")]
EXAMPLES = [test for m in MODULES for test in doctest.DocTestFinder().find(m) if test.examples]
BLOCK = r"(?:<!-- (not run|varies)[^\n]*-->\n)?```python\n(.*?)```(?:\n\n```text\n(.*?)```)?"


def runnable_blocks(page):
    blocks = re.findall(BLOCK, page.read_text("utf-8"), re.S)
    return [(code, output, mark == "varies") for mark, code, output in blocks if mark != "not run"]


def words_and_numbers(text):
    numbers = [float(number) for number in re.findall(r"-?\d+(?:\.\d+)?", text)]
    return re.findall(r"[^\W\d]+", text), numbers


def public_names():
    for name in roe.__all__:
        value = getattr(roe, name)
        if inspect.ismodule(value):
            yield from ((inner, getattr(value, inner)) for inner in value.__all__)
        else:
            yield name, value


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    importlib.import_module("matplotlib.pyplot").close("all")


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.slow] * (page.name != "README.md"))
        for page in filter(runnable_blocks, PAGES)
    ],
)
def test_code_in_the_manual_prints_what_is_shown(page, tmp_path, monkeypatch, capsys):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for code, shown, varies in runnable_blocks(page):
        exec(compile(code, page, "exec"), names)
        printed = capsys.readouterr().out
        if varies:
            words, numbers = words_and_numbers(shown)
            assert words_and_numbers(printed) == (words, pytest.approx(numbers, 0.1, 0.02)), code
        else:
            assert printed.split() == shown.split(), code


@needs_shared
@pytest.mark.slow
def test_the_recipe_for_any_encoder_leads_to_right_decisions(campp_file, tmp_path, monkeypatch):
    page = (ROOT / "docs" / "verifier.md").read_text("utf-8")
    recipe = re.search(r"## Use any encoder.*?```python\n(.*?)```", page, re.S)[1]
    monkeypatch.chdir(tmp_path)
    speakers = sorted((SHARED / "speech" / "LibriSpeech").glob("*/*/"))
    for number, speaker in enumerate(speakers):
        place = "sample" if number < 10 else f"LibriSpeech/{speaker.parent.name}"
        shutil.copytree(speaker, tmp_path / place / speaker.name)
    (tmp_path / "model.onnx").symlink_to(campp_file)
    roe.Key.generate().save("service.key")
    names = {"roe": roe}
    exec(recipe, names)
    users = names["users"]
    recordings = {speaker.name: sorted(speaker.rglob("*.flac")) for speaker in speakers[:10]}
    for name, own in recordings.items():
        users.enroll(name, own[:3])
    found = [(name, users.find(path)) for name, own in recordings.items() for path in own[5:]]
    assert sum(name in matches for name, matches in found) >= 26
    assert sum(len(set(matches) - {name}) for name, matches in found) <= 2


@pytest.mark.parametrize(
    ("heading", "printed"),
    [("What does protection", "Fused: With a detector"), ("Follow the", "Both anonymised")],
)
def test_the_recipes_for_challenges_run_on_files(heading, printed, tmp_path, monkeypatch, capsys):
    page = (ROOT / "docs" / "evaluation.md").read_text("utf-8")
    recipe = re.search(rf"## {heading}.*?```python\n(.*?)```", page, re.S)[1]
    monkeypatch.chdir(tmp_path)
    data = population(speakers=6)
    for name in ("asvspoof", "original", "anonymised"):
        data.save(f"{name}.npz")
    Path("enrolments.txt").write_text("".join(f"s{i} {8 * i} {8 * i + 1}\n" for i in range(6)))
    pairs = [(i, j) for i in range(6) for j in range(7, 48, 8)]
    lines = [f"s{i} {j} {'target' if j // 8 == i else 'nontarget'}\n" for i, j in pairs]
    lines += ["s0 6 spoof\n"] * ("detector" in recipe)
    Path("trials.txt").write_text("".join(lines))
    Path("detector.txt").write_text("".join(f"{line.rsplit(' ', 1)[0]} 0.5\n" for line in lines))
    exec(recipe, {"roe": roe})
    assert printed in capsys.readouterr().out


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_docstring_examples_give_what_they_show(example):
    example.globs = {"roe": roe, "np": np}
    assert doctest.DocTestRunner().run(example).failed == 0


@pytest.mark.slow
def test_the_manual_builds_without_warnings_and_has_every_public_name(tmp_path):
    python("-m", "sphinx", "-W", "-q", ROOT / "docs", tmp_path)
    pages = (tmp_path / "generated" / "api").glob("*.html")
    html = "".join(page.read_text("utf-8") for page in pages)
    documented = set(re.findall(r'<dt class="sig[^>]* id="roe[\w.]*\.(\w+)"', html))
    assert {name for name, _ in public_names()} <= documented
    assert "accepted=True" in (tmp_path / "generated/examples/tour.html").read_text("utf-8")


def test_the_citation_and_the_changelog_have_this_version():
    assert f"\nversion: {roe.__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
    assert f"\n## {roe.__version__}\n" in (ROOT / "CHANGELOG.md").read_text("utf-8")


def test_signatures_are_readable():
    for name, value in public_names():
        if inspect.isfunction(value):
            assert "_SupportsArray" not in str(inspect.signature(value)), name


def test_public_functions_document_each_parameter():
    missing = [
        f"{name}({parameter})"
        for name, value in public_names()
        if inspect.isfunction(value)
        for parameter in inspect.signature(value).parameters
        if not re.search(rf"^(\w+, )*{parameter}\b", inspect.getdoc(value), re.M)
    ]
    assert not missing


@pytest.mark.parametrize("page", [*PAGES, *sorted(ROOT.glob("C*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
