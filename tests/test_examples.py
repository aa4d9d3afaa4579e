"""The examples, run as a user runs them."""

import json
import os
import re
import secrets
import shutil

import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest
import stolen_service

import roe
from roe.schemes.registry import standalone_schemes

from support import KEY, ROOT, SHARED, VOICES, needs_shared, population, python

EXAMPLES = ROOT / "examples"

SEEDING = """
import os, random, secrets

if seed := os.environ.pop("ROE_TEST_SEED", None):  # or its workers would all draw the same bytes
    draw = random.Random(seed).randbytes
    secrets.token_bytes = lambda count=None: draw(32 if count is None else count)
"""

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def repeatable_examples(repeatable_secrets, tmp_path_factory, monkeypatch):
    """Seed the keys and salts of the interpreters that run the examples, like the test's own."""
    folder = tmp_path_factory.mktemp("site")
    (folder / "sitecustomize.py").write_text(SEEDING)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    monkeypatch.setenv("ROE_TEST_SEED", secrets.token_hex(16))


def shares_accepted(output):
    return [int(a) / int(b) for a, b in re.findall(r"accepted: +(\d+) of (\d+)", output)]


def test_an_example_draws_the_same_keys_on_every_run():
    code = "import roe; print(roe.Key.generate().to_bytes().hex())"
    assert python("-c", code) == python("-c", code)


def test_the_demo_goes_from_recordings_to_right_decisions(tmp_path):
    output = python(EXAMPLES / "enroll_verify.py", cwd=tmp_path)
    assert re.findall(r"accepted: +(\d+ of \d+)", output) == ["9 of 9", "0 of 18"]
    assert "is locked after 10 failures" in output
    assert re.findall(r"matches (.*)", output) == ["['synthetic-cori']", "[]"]


@needs_shared
def test_the_demo_verifies_other_real_speakers_than_it_calibrates_on(campp_file, tmp_path):
    options = SHARED / "speech", "--encoder", campp_file
    output = python(EXAMPLES / "enroll_verify.py", *options, cwd=tmp_path)
    assert re.search("sample of 10 people.*From 26 speakers", output, re.S)
    owners, impostors = shares_accepted(output)
    assert owners > 0.85
    assert impostors < 0.02


def test_a_user_of_a_verifier_learns_nothing_about_the_others():
    output = python(EXAMPLES / "verifier_attacks.py", "--trials", 2)
    found = re.search(r"20 users.* of (\S+)\. In.* (\S+) to (\S+), and (\d+)%", output)
    auc, before, after, logged_in = map(float, found.groups())
    assert 0.3 < auc < 0.7
    assert (after < before + 0.05, logged_in) == (True, 0)


def test_larger_samples_reject_fewer_owners():
    output = python(EXAMPLES / "adapt_threshold.py", "--samples", 30)
    plain, three, _, ten, _ = map(float, re.findall(r"FNMR ([\d.]+)%", output))
    assert plain < ten < three


def test_the_papers_method_scores_the_owner_above_another_voice(tmp_path):
    output = python(EXAMPLES / "paper_method.py", cwd=tmp_path)
    rows = re.findall(r"(\w+): same speaker ([\d.]+), other speaker ([\d.]+)", output)
    assert [name for name, same, other in rows if float(same) > float(other)] == [
        "RoE",
        "WTA",
        "IoM",
    ]


def test_two_parties_lock_out_raise_the_alarm_and_recover(tmp_path):
    output = python(EXAMPLES / "two_parties.py", cwd=tmp_path)
    before, after = map(int, re.findall(r"(\d+) of 16 users are accepted", output))
    assert before == after >= 14
    assert re.search(r"Attempt 4: rejected.\n  Attempt 5: locked for (59|60) minutes", output)
    assert re.search(r"ALARM.*\n  The thief got 40 answers.*HTTP 403", output)
    assert "old keys are destroyed" in output
    assert "The stolen templates are useless" in output


def test_a_stolen_service_learns_more_with_each_attempt():
    output = python(EXAMPLES / "stolen_service.py")
    none, five, twenty, many = (figures_in(output, f" *{count}") for count in (0, 5, 20, 300))
    assert none[0] < five[0] < twenty[0] < 0.8 < many[0]
    assert five[1] < 25 < twenty[1] < many[1] == 100


def test_the_thiefs_attack_works_through_the_real_protocol():
    x = stolen_service.unit(roe.datasets.builtin("campp").embeddings.astype(float))
    ask = roe.split.KeyHolder(KEY.derive("holder"), attempts=None).answer
    template = roe.split.enroll(x[0], KEY, ask, context="a")

    def accepts(probe, threshold):
        return roe.split.verify(template, probe, KEY, ask, threshold=threshold, context="a")

    real = stolen_service.estimates(accepts, x[8:], 60)[-1]
    simulated = stolen_service.attack(x[0], x[8:])[stolen_service.ATTEMPTS.index(60)]
    assert real @ x[0] == pytest.approx(simulated @ x[0], abs=0.03)
    assert real @ x[0] > 0.5


def test_paper_tables_put_the_papers_figures_beside_ours():
    report = json.loads(python(EXAMPLES / "paper_tables.py", "--keys", 1, "--format", "json"))
    first, second, third, dense, ranks = (table["rows"] for table in report["tables"])
    assert (len(first), len(second), len(third), len(dense)) == (9, 9, 9, 10)
    assert list(first[5].values()) == ["Paper, VoxCeleb1", "RoE", 4.21, 3.2, 1.53, 1.14]
    assert list(first[0]) == ["Source", "Method", "k=8", "k=16", "k=32", "k=64"]
    here, voxceleb, timit = (row for row in third if row["Method"] == "RoE")
    assert (voxceleb["EER, soft"], timit["TMR, soft"]) == (0.92, 98.81)
    assert dense[0]["EER %"] < here["EER, soft"] < here["EER, t=0"]
    assert not any(table["title"].startswith("Table") for table in report["tables"])
    assert ranks[-1]["Within t %"] < 10 < 60 < ranks[0]["Within t %"]


@needs_shared
def test_a_head_trained_through_the_hash_helps_unseen_actors():
    file = SHARED / "embeddings" / "crema-campp.npz"
    output = python(EXAMPLES / "train_head.py", file, "--effort", 0.01)
    for scheme in ("RoE", "Signs"):
        before, after = (
            float(re.search(rf"^{scheme}, {name} +stolen +\d+ +(\S+)", output, re.M)[1])
            for name in ("alone", "trained through it")
        )
        assert after <= 0.92 * before
    assert "INVERTIBLE" in output


def test_paper_tables_take_another_reading_of_the_paper():
    options = "--keys", 1, "--format", "json", "--p", 1, "--t", "k/2"
    third = json.loads(python(EXAMPLES / "paper_tables.py", *options))["tables"][2]["rows"]
    assert third[2]["Method"] == "RoE"
    assert third[2]["EER, soft"] < 4


def test_the_comparison_has_every_built_in_scheme_and_a_custom_one(tmp_path):
    data = population(dim=128, spread=1.5)
    data.embeddings[:, :8] += np.where(data.speakers.astype(int) % 2, 2, -2)[:, None]
    data.save(tmp_path / "x.npz")
    (tmp_path / "a.csv").write_text("who,sex\n" + "".join(f"{i},{i % 2}\n" for i in range(30)))
    custom = f"{ROOT}/tests/support/custom_schemes.py:ReliableBits"
    options = "--scheme", custom, "--attributes", "a.csv", "--effort", 0.01, "--jobs", 1
    output = python(EXAMPLES / "compare_schemes.py", "x.npz", *options, cwd=tmp_path)
    table = pd.read_csv(tmp_path / "comparison" / "comparison.csv", index_col=0)
    assert len(table) == 2 + len(standalone_schemes())
    assert table.iloc[1:, :9].notna().all(axis=None)
    assert "t=0): its scores tie" in output  # WTA, on voices this noisy
    assert table.index[-1] == "ReliableBits (count=24) *"
    dense = table.loc["Dense RoE (k=256)"]
    assert dense["Attribute %, shared key"] > 90 > 70 > dense["Attribute %, fresh keys"]
    assert (tmp_path / "comparison" / "comparison.png").read_bytes().startswith(b"\x89PNG")


def test_the_audit_example_writes_its_report(tmp_path):
    population(dim=16).save(tmp_path / "x.npz")
    options = "--embeddings", tmp_path / "x.npz", "--schemes", "BioHash", "--out", tmp_path
    assert re.search(
        r"Summary of the audits.*BioHash", python(EXAMPLES / "privacy_audit.py", *options), re.S
    )
    assert json.loads((tmp_path / "BioHash.json").read_text())["settings"]["max_leaked"] == 128
    assert (tmp_path / "BioHash.png").read_bytes().startswith(b"\x89PNG")


def test_the_experiments_end_in_a_table_and_two_figures(tmp_path):
    data = population(dim=128, spread=2)
    data.ids = [f"{i // 8}_S{i % 4}_{('NEU', 'ANG')[i % 8 // 4]}_XX" for i in range(len(data))]
    data.save(tmp_path / "x.npz")
    output = python(EXAMPLES / "experiments.py", tmp_path / "x.npz", "--out", tmp_path)
    assert re.search(r"Dense RoE, fitted.*Outside: LDA.*ANG.*NEU.*p = ", output, re.S)
    assert (tmp_path / "table.tex").read_text().count("] & ") == 8
    assert all((tmp_path / f"{name}.pdf").stat().st_size > 5000 for name in ("det", "sweep"))


def test_the_benchmark_runs_away_from_the_tests_and_names_what_it_leaves_out(tmp_path):
    copy = shutil.copytree(EXAMPLES, tmp_path / "examples")
    (copy / "pytest.py").write_text("raise ImportError")
    output = python(copy / "benchmark.py", "onnx", "matching")
    assert re.search(r"Left out: sherpa-onnx.*\nSoft matching.*\dx", output)


def figures_in(output, label):
    line = re.search(rf"^{label} +([\d. ]+)$", output, re.M)
    return [float(number) for number in line[1].split()]


def test_the_noise_example_shows_what_noise_costs():
    output = python(EXAMPLES / "noise_and_channel.py", VOICES)
    assert re.search(r"Clean +SNR 30 dB .* SNR 5 dB +Reverberation +Telephone", output)
    plain, hard = (figures_in(output, name) for name in ("Unprotected cosine", r"RoE .*t=0\)"))
    assert plain[0] < 10 < hard[4]
    assert hard[0] < hard[4]
    assert sum(plain) < sum(hard)
    clean, telephone = (figures_in(output, name) for name in ("Clean", "Telephone"))
    assert clean[2:] == [6.25, 6.25]  # one of the 16 non-mated trials
    assert telephone[2] > clean[2]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_tour_runs_and_draws_its_plots(monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    notebook = nbformat.read(EXAMPLES / "tour.ipynb", as_version=4)
    assert all(cell.outputs for cell in notebook.cells if cell.cell_type == "code")
    nbclient.execute(notebook, cwd=str(EXAMPLES), timeout=300)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 2
    printed = "".join(output.get("text", "") for output in outputs)
    assert re.findall(r"accepted=(\w+)", printed) == ["True", "False"] * 2
