"""A paper's experiments on CREMA-D: a table, a breakdown, a paired test and two figures.

    python examples/experiments.py crema.npz [--out FOLDER] [--scores plda.txt]
    python examples/experiments.py AudioWAV --encoder model.onnx

It takes embeddings or recordings whose ids are like 1001_DFA_ANG_XX: speaker, sentence, emotion
and level. Alternate speakers are for training, and the others for the test.
"""

import argparse
from pathlib import Path

from options import add_encoder_options, embed, run
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.pipeline import make_pipeline

import roe
from roe.evaluation import compare, difference, from_scores


def write_lda_scores(train, test, trials, path):
    """Stand in for another toolkit: score by the cosine after LDA, and write a score file."""
    lda = make_pipeline(PCA(min(64, *train.embeddings.shape)), LinearDiscriminantAnalysis())
    projected = lda.fit(train.embeddings, train.speakers).transform(test.embeddings)
    scores = cosine_similarity(projected)
    row = {name: i for i, name in enumerate(test.ids)}
    pairs = zip(trials.enroll, trials.probe, strict=True)
    path.write_text("".join(f"{a} {b} {scores[row[a], row[b]]}\n" for a, b in pairs), "utf-8")
    return path


def main(args):
    """Run the experiments, print their results and write the paper's files."""
    if args.data.is_dir():
        data = embed(roe.datasets.folder(args.data, names="{speaker}_*"), args)
    else:
        data = roe.datasets.load_embeddings(args.data)
    if any(name.count("_") < 2 for name in data.ids):
        raise SystemExit("Each id must be like 1001_DFA_ANG_XX, with the emotion third.")
    emotions = {name: Path(name).name.split("_")[2] for name in data.ids}
    train, test = data.split_speakers(0.5)
    trials = roe.datasets.make_trials(test)
    args.out.mkdir(parents=True, exist_ok=True)

    fitted = roe.fit(roe.DenseRoE(k=16), train)
    schemes = [roe.RoE(), roe.IoM(), roe.BioHash(), roe.DenseRoE(k=16), fitted]
    result = roe.evaluate(test, schemes, trials, fmr=0.01, p_target=0.01)
    path = args.scores or write_lda_scores(train, test, trials, args.out / "lda-scores.txt")
    scores = {path.stem if args.scores else "LDA": roe.datasets.read_scores(path, trials)}
    both = compare({"": result, "Outside": from_scores(trials, scores, fmr=0.01, p_target=0.01)})
    print(both, result.by(conditions=emotions), sep="\n\n")
    print("\nFitted dense RoE against the plain cosine:")
    print(difference(result[fitted], result.baseline))

    both.to_latex(args.out / "table.tex", label="tab:schemes")
    both.plot_det().figure.savefig(args.out / "det.pdf")
    kinds = roe.RoE, roe.IoM, roe.DenseRoE
    sweep = roe.evaluate(test, [kind(k=k) for kind in kinds for k in (4, 16, 64)], trials)
    sweep.plot_sweep("k").figure.savefig(args.out / "sweep.pdf")
    sweep.grid("EER", rows="Family", columns="k").to_latex(args.out / "grid.tex")
    print(f"\nWrote table.tex, grid.tex, det.pdf and sweep.pdf in {args.out}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="a file of embeddings, or a folder of recordings")
    parser.add_argument(
        "--out", type=Path, default=Path("experiments"), help="a folder to write in"
    )
    parser.add_argument("--scores", type=Path, help="another system's scores for the trials")
    add_encoder_options(parser)
    run(main, parser)
