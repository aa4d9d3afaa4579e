"""The manual's code and the docstrings' examples run, and every public name is documented."""

import doctest
import importlib
import inspect
import pkgutil
import re

import numpy as np
import pytest

import roe

from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODULES = [importlib.import_module(m.name) for m in pkgutil.walk_packages(roe.__path__, "roe.")]
EXAMPLES = [test for m in MODULES for test in doctest.DocTestFinder().find(m) if test.examples]


def runnable_blocks(page):
    blocks = re.findall(
        r"(<!-- not run.*?-->\n)?```python\n(.*?)```", page.read_text("utf-8"), re.S
    )
    return [code for excuse, code in blocks if not excuse]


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


@pytest.mark.parametrize("page", [*filter(runnable_blocks, PAGES)], ids=lambda page: page.name)
def test_code_in_the_manual_runs(page, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for code in runnable_blocks(page):
        exec(compile(code, page, "exec"), names)
    assert names["roe"] is roe


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_docstring_examples_give_what_they_show(example):
    example.globs = {"roe": roe, "np": np}
    assert doctest.DocTestRunner().run(example).failed == 0


def test_the_api_page_lists_exactly_the_public_names():
    cells = re.findall(r"^\| (`.*?) \|", (ROOT / "docs" / "api.md").read_text("utf-8"), re.M)
    assert set(re.findall(r"`(\w+)`", " ".join(cells))) == {name for name, _ in public_names()}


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


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
