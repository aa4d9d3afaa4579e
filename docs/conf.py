"""Sphinx's settings. It also writes the API reference, and copies the pages that lie elsewhere."""

import inspect
import re
import shutil
from pathlib import Path

import roe

DOCS = Path(__file__).parent
GENERATED = DOCS / "generated"
COPIED = ("README.md", "CHANGELOG.md", "CONTRIBUTING.md", "examples/tour.ipynb")

# The pages of the API reference. A module stands for its names that are not in roe itself.
TASKS = {
    "Recordings and encoders": "preprocess load_audio GE2E OnnxEncoder RawNet3 Encoder audio",
    "Keys, hashes and matchers": "Key roe_hash wta_hash iom_hash dense_roe_hash soft_match "
    "rank_match search",
    "Schemes": "RoE AnchoredRoE DenseRoE WTA IoM GRPIoM BioHash IMM MLPHash Scheme fit Fitted "
    "HashTransformer schemes",
    "Enrolling and verifying": "Verifier UserStatus calibrate OperatingPoint Decision enroll "
    "verify rekey Template templates",
    "Two parties": "split",
    "Corpora, trials and embeddings": "datasets",
    "Measuring accuracy": "evaluate evaluation metrics plots",
    "Measuring privacy": "compare_schemes Comparison privacy",
    "Training": "nn",
    "Errors": "RoeError errors",
}

project = "roe"
author = "The roe contributors"
release = roe.__version__
extensions = ["myst_nb", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
exclude_patterns = ["_build"]
default_role = "py:obj"
html_theme = "furo"
html_title = f"roe {release}"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_show_copyright = False
myst_heading_anchors = 3
nb_execution_mode = "off"  # the tour holds its outputs, and the tests run it
autodoc_typehints = "none"  # the docstrings give types and shapes
autodoc_member_order = "bysource"
autosummary_generate = False
numpydoc_show_class_members = False


def write(name, text):
    """Write a generated page."""
    path = GENERATED / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")


def directive(name, value):
    """Return the autodoc directive for a public name."""
    if not inspect.isclass(value):
        return (
            f".. autofunction:: {name}"
            if callable(value)
            else f".. data:: {name}\n   :value: {value}"
        )
    if issubclass(value, Exception):
        return f".. autoexception:: {name}\n   :show-inheritance:"
    options = [":members:"]
    if issubclass(value, roe.Scheme) and value is not roe.Scheme:
        options.append(f":exclude-members: {', '.join(dir(roe.Scheme))}")
    elif hasattr(value, "embed"):
        options.append(":inherited-members:")
    return "\n   ".join([f".. autoclass:: {name}", *options])


def names_by_module(words):
    """Return the public values that a line of TASKS stands for, by module and by name."""
    modules = {}
    for word in words.split():
        value = getattr(roe, word)
        if not inspect.ismodule(value):
            modules.setdefault("roe", {})[word] = value
            continue
        members = {name: getattr(value, name) for name in value.__all__}
        modules[value.__name__] = {
            name: one for name, one in members.items() if getattr(roe, name, None) is not one
        }
    return modules


def reference_page(title, words):
    """Return a table of the names for one task, and then the docstring of each."""
    modules = names_by_module(words)
    listed = [
        f"{module}.{name}"
        for module, values in modules.items()
        for name, value in values.items()
        if callable(value)
    ]
    parts = [
        f"{title}\n{'=' * len(title)}",
        "\n   ".join([".. autosummary::\n   :nosignatures:\n", *listed]),
    ]
    for module, values in modules.items():
        parts.append(f".. currentmodule:: {module}")
        parts += [directive(name, value) for name, value in values.items()]
    return "\n\n".join(parts) + "\n"


def link_to_copies(app, page, source):
    """Point the links that leave this folder, as they do in the repository, at the copies."""
    source[0] = re.sub(rf"\]\(\.\./({'|'.join(COPIED)})", r"](generated/\1", source[0])


def setup(app):
    """Write the generated pages."""
    for name in COPIED:
        text = (DOCS.parent / name).read_text("utf-8").replace("](docs/", "](../")
        write(name, re.sub(r"^# roe\n", "# Overview and installation\n", text))
    shutil.rmtree(GENERATED / "api", ignore_errors=True)
    for number, (title, words) in enumerate(TASKS.items()):
        name = "-".join(re.findall(r"\w+", title.lower()))
        write(f"api/{number}-{name}.rst", reference_page(title, words))
    app.connect("source-read", link_to_copies)
