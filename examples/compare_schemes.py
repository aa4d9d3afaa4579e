"""Put protection schemes side by side: one table, and one figure of accuracy against leakage.

    python examples/compare_schemes.py                              # built-in CAM++ embeddings
    python examples/compare_schemes.py mine.npz --scheme my_scheme.py:MyScheme
    python examples/compare_schemes.py crema.npz --attributes speakers.csv --attribute sex

It has a row for every built-in scheme, and takes about ten minutes on two cores.
"""

import argparse
import csv
import re
import runpy
import timeit
from pathlib import Path

import joblib
import matplotlib.pyplot as plt
import numpy as np
from options import run

import roe
from roe.evaluation import Report, Table

BUILT_IN = [
    roe.RoE(),
    roe.AnchoredRoE(),
    roe.WTA(),
    roe.IoM(),
    roe.GRPIoM(),
    roe.BioHash(),
    roe.IMM(),
    roe.MLPHash(),
    roe.DenseRoE(),
    roe.split.Masked(),
]
VOICE_TYPE = "voice type"


def load_scheme(place):
    """Return the scheme that "file.py:Name" names: an instance, or a class to call."""
    path, _, name = place.rpartition(":")
    if not Path(path).is_file() or name not in (names := runpy.run_path(path)):
        raise SystemExit(
            f"--scheme takes a Python file and a name in it, as in mine.py:Mine: {place}"
        )
    return names[name]() if isinstance(names[name], type) else names[name]


def load_attribute(path, column):
    """Return a column's name and its labels, by the speaker or the id in the first column."""
    try:
        lines = [line for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
        delimiter = csv.Sniffer().sniff("".join(lines[:1]), ",;\t").delimiter
        header, *rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    except (OSError, UnicodeError, csv.Error) as error:
        raise SystemExit(
            f"{path} must be a UTF-8 table that starts with its header: {error}"
        ) from None
    others = [name.strip().lower() for name in header[1:]]
    column = column.lower() if column else others[0] if len(others) == 1 else None
    if column not in others:
        raise SystemExit(
            f"Choose a column of {path} with --attribute. Its first line has {others}."
        )
    labels = {}
    for name, *values in rows:
        label = dict(zip(others, values, strict=False)).get(column, "").strip().lower()
        if label and labels.setdefault(name.strip(), label) != label:
            raise SystemExit(f"{path} gives {name!r} two labels. Put speakers or ids first.")
    return column, labels


def voice_types(data):
    """Split the speakers in halves, along the direction in which their voices differ most."""
    x = data.embeddings / np.linalg.norm(data.embeddings.astype(float), axis=1, keepdims=True)
    speakers, who = np.unique(data.speakers, return_inverse=True)
    means = np.stack([x[who == i].mean(axis=0) for i in range(len(speakers))])
    positions = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)[0][:, 0]
    return dict(zip(data.ids, (positions > np.median(positions))[who], strict=True))


def milliseconds_to_hash(scheme, data):
    """Time one embedding under a new key, as in an enrolment: key expansion is included."""
    x = data.embeddings[0]
    key = roe.Key.from_seed(0)
    return 1000 * min(timeit.repeat(lambda: scheme.hash(x, key), number=1, repeat=20))


def error_rate(row):
    """Return the EER in % or, if ties leave none, the lowest bound on both errors at once."""
    if not np.isnan(row.eer):
        return 100 * row.eer
    curves = map(roe.metrics.error_rates, row.mated, row.non_mated)
    return 100 * np.mean([np.maximum(fmr, fnmr).min() for _, fmr, fnmr in curves])


def chance_limit(audits):
    """Return the highest D_sys that chance explains. It is higher at a low effort."""
    return max(audit.worst_without_keys.noise_limit for audit in audits.values())


def make_table(result, audits, times, attribute, effort):
    """Return a row for the unprotected embeddings, and one for each scheme."""
    columns = {"Scheme": "", "EER %": ".2f", "EER %, own keys": ".2f", "Bytes": "d"}
    columns |= {"Hash ms": ".2f", "D_sys": ".3f", "Authors' D_sys": ".3f", "Inversion": ".3f"}
    columns |= {"Attribute %, shared key": ".0f", "Attribute %, fresh keys": ".0f"}
    first = next(iter(audits.values()))
    plain = result.baseline
    leak = first.attributes[attribute]
    link = first.unprotected
    unprotected = [plain.name, 100 * plain.eer, None, plain.code_bytes, None]
    rows = [[*unprotected, link.d_sys, link.authors_d_sys, 1.0, *[100 * leak.unprotected] * 2]]
    for (name, audit), time in zip(audits.items(), times, strict=True):
        stolen = result[name, "stolen"]
        own = result[name, "per-user"]
        link = audit.worst_without_keys
        revealed = audit.attributes[attribute]
        rows.append(
            [
                name + " *" * link.linkable,
                *(error_rate(stolen), error_rate(own), stolen.code_bytes, time),
                *(link.d_sys, link.authors_d_sys, audit.irreversibility["Inversion"].cosine),
                *(100 * revealed.shared_key, 100 * revealed.fresh_keys),
            ]
        )
    ties = "".join(
        f" {row.label} has no EER, because its scores tie. Its figure is the larger of the FMR and "
        "the FNMR, at the best threshold."
        for row in result
        if np.isnan(row.eer)
    )
    legend = {
        "EER %": "EER: the impostor has the victim's key, or a key of their own." + ties,
        "Hash ms": "Hash ms: one embedding under a new key, on this machine.",
        "D_sys": "D_sys: the strongest linkage without keys. Chance alone gives up to "
        f"{chance_limit(audits):.3f}, and * marks a scheme that is above its own chance level.",
        "Inversion": "Inversion: median cosine to the truth, from one template and its key. "
        f"Guessing the average voice gives {first.population_mean.cosine:.2f}.",
        "Attribute %, shared key": f"Attribute: balanced accuracy for {attribute}, where chance "
        f"is {100 * leak.chance:.0f} %.",
    }
    warning = f" (a quick look at effort {effort:g}: not for publication)" if effort < 1 else ""
    return Table(f"Protection schemes compared{warning}", columns, rows, legend)


def make_figure(result, audits, table):
    """Draw each scheme's EER against three kinds of leakage."""
    leaks = {
        "Inversion": "Inversion with the key (cosine)",
        "Attribute %, shared key": "Attribute under a shared key (%)",
        "D_sys": "D_sys without keys (grey: chance)",
    }
    figure, axes = plt.subplots(1, 3, figsize=(9, 3.8), dpi=150, sharey=True, layout="constrained")
    plain, *records = table.records()
    styles = result.styles()
    for ax, (column, label) in zip(axes, leaks.items(), strict=True):
        ax.axhline(plain["EER %"], color="black", linestyle="--", linewidth=1)
        for name, record in zip(audits, records, strict=True):
            style = styles[name] | {"linestyle": "none", "markersize": 7, "alpha": 0.8}
            if result[name].scheme not in BUILT_IN:
                style |= {"markersize": 11, "markeredgecolor": "black"}
            ax.plot(record[column] or 0, record["EER %"] or np.nan, **style)
        ax.set_xlabel(label)
        ax.grid(alpha=0.3)
    axes[1].set_xlim(right=102)
    figure.get_layout_engine().set(wspace=0.08)
    axes[2].axvspan(0, chance_limit(audits), color="grey", alpha=0.15, linewidth=0)
    axes[2].set_xlim(0, max(0.1, 1.05 * axes[2].get_xlim()[1]))
    axes[0].set(ylabel="EER (%)", ylim=(0, None))
    names = [name.replace("$", r"\$") for name in (plain["Scheme"], *audits)]
    figure.legend(
        axes[0].lines, names, loc="outside lower center", ncols=4, fontsize=8, frameon=False
    )
    figure.suptitle(f"{table.title}: lower and further left is better", fontsize=10)
    return figure


def main(args):
    """Measure every scheme, and write the table and the figure."""
    data = roe.datasets.builtin("campp")
    if args.embeddings:
        data = roe.datasets.load_embeddings(args.embeddings, args.utt2spk)
    built_in = [scheme for scheme in BUILT_IN if type(scheme).__name__ in args.built_in]
    schemes = [*built_in, *map(load_scheme, args.scheme)]
    result = roe.evaluate(data, schemes, scenarios=["stolen", "per-user"], fmr=args.fmr)
    named = {row.name: row.scheme for row in result if row.scheme}
    attribute = VOICE_TYPE
    labels = voice_types(data)
    if args.attributes:
        attribute, labels = load_attribute(args.attributes, args.attribute)
    times = [milliseconds_to_hash(scheme, data) for scheme in named.values()]
    options = {"sections": ["linkage", "attributes"], "attributes": {attribute: labels}}
    options |= {"fmr": args.fmr, "effort": args.effort, "progress": False}
    calls = (
        joblib.delayed(roe.privacy.audit)(data, scheme, **options) for scheme in named.values()
    )
    audits = {}
    for name, audit in zip(
        named, joblib.Parallel(args.jobs, return_as="generator")(calls), strict=True
    ):
        audits[name] = audit
        print(f"Audited {len(audits)} of {len(named)}: {name}", flush=True)

    table = make_table(result, audits, times, attribute, args.effort)
    notes = ["The attacks are lower bounds: a failure to invert or to link is no proof of safety."]
    if not args.attributes:
        notes.append(
            "No attribute was given. Voice type splits the speakers in halves, along the direction "
            "in which their embeddings differ most."
        )
    notes += [note for note in result.notes if not re.search(r"interval|\bsd\b", note)]
    report = Report([table], notes, {**result.settings, "effort": args.effort})
    args.out.mkdir(parents=True, exist_ok=True)
    report.to_markdown(args.out / "comparison.md")
    report.to_latex(args.out / "comparison.tex")
    report.to_csv(args.out / "comparison.csv")
    make_figure(result, audits, table).savefig(args.out / "comparison.png")
    print(f"\n{report}\n\nWrote comparison.md, .tex, .csv and .png in {args.out}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("embeddings", nargs="?", help="any file that load_embeddings reads")
    parser.add_argument("--utt2spk", metavar="FILE", help="the speakers, if the file has none")
    parser.add_argument(
        "--scheme",
        action="append",
        default=[],
        metavar="FILE.py:NAME",
        help="a custom scheme to add",
    )
    parser.add_argument(
        "--attributes", type=Path, metavar="FILE.csv", help="labels by speaker or id"
    )
    parser.add_argument("--attribute", metavar="COLUMN", help="which column, if there are several")
    names = [type(scheme).__name__ for scheme in BUILT_IN]
    parser.add_argument(
        "--built-in", nargs="+", choices=names, default=names, help="by default all"
    )
    parser.add_argument("--fmr", type=float, default=1e-3, help="raise it for a small data set")
    parser.add_argument("--effort", type=float, default=1.0, help="0.05 gives a quick look")
    parser.add_argument(
        "--jobs", type=int, default=-1, help="how many workers; by default all cores"
    )
    parser.add_argument("--out", type=Path, default=Path("comparison"), help="a folder to write in")
    run(main, parser)
