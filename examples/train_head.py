"""Train a linear head through RoE, and on the plain cosine. Then evaluate, enrol and audit it.

    python examples/train_head.py              # built-in CAM++ embeddings
    python examples/train_head.py crema.npz    # any embeddings of 30 speakers or more

Half of the speakers train the heads, and the others test them. A head gains most on speech that is
unlike what the encoder was trained on.
"""

import argparse

import numpy as np
import torch
from options import run
from torch.nn import functional

import roe

SCHEME = roe.RoE(m=256, k=16, p=1, t=8)
BATCH = 64


def cosines(x, step):
    """Score all pairs of a batch, unprotected."""
    return functional.normalize(x) @ functional.normalize(x).T


def hashed_scores(x, step):
    """Score all pairs through the hash. Each step has its own key, so the head suits any key."""
    return roe.nn.Hash(SCHEME, roe.Key.from_seed(step), x.shape[1]).score_all(x, x)


def contrastive_loss(scores, speakers):
    """Return a loss that is low where each recording scores best against its own speaker's."""
    is_self = torch.eye(len(scores), dtype=torch.bool)
    is_mated = (speakers[:, None] == speakers) & ~is_self
    logits = scores / scores[~is_self].std().detach()  # one scale for both kinds of score
    return -logits.masked_fill(is_self, -torch.inf).log_softmax(dim=1)[is_mated].mean()


def train_head(data, score_all, steps):
    """Return a trained head. It starts by only removing the mean."""
    torch.manual_seed(0)
    x = torch.tensor(data.embeddings)
    speakers = torch.tensor(np.unique(data.speakers, return_inverse=True)[1])
    head = torch.nn.Linear(x.shape[1], x.shape[1])
    head.load_state_dict({"weight": torch.eye(x.shape[1]), "bias": -x.mean(dim=0)})
    optimiser = torch.optim.Adam(head.parameters(), lr=5e-4)
    for step in range(steps):
        batch = torch.randperm(len(x))[:BATCH]
        optimiser.zero_grad()
        contrastive_loss(score_all(head(x[batch]), step), speakers[batch]).backward()
        optimiser.step()
    return head


def log_in(scheme, others, people):
    """Calibrate on some speakers, enrol the rest from one recording each, and count who gets in."""
    point = roe.calibrate(others, scheme, fmr=0.01).adapt(others)
    users = roe.Verifier(roe.Key.generate(), point)
    names, firsts = np.unique(people.speakers, return_index=True)
    for name, first in zip(names, firsts, strict=True):
        users.enroll(name, people.embeddings[first])
    owners = []
    impostors = []
    for row in np.delete(np.arange(len(people)), firsts):
        found = users.find(people.embeddings[row])
        for name in names:
            (owners if name == people.speakers[row] else impostors).append(name in found)
    print(f"\nA verifier of {len(users)} users, set for an FMR of 1 %")
    print(f"  Owners accepted:    {sum(owners)} of {len(owners)}")
    print(f"  Impostors accepted: {sum(impostors)} of {len(impostors)}\n")


def main(args):
    """Train both heads, and use the one that was trained through the hash."""
    data = roe.datasets.builtin("campp")
    if args.embeddings:
        data = roe.datasets.load_embeddings(args.embeddings)
    train, test = data.split_speakers()
    trained = roe.fit(SCHEME, train, train_head(train, hashed_scores, args.steps))
    schemes = {
        "No head": SCHEME,
        "roe.fit's default map": roe.fit(SCHEME, train),
        "Trained on the cosine": roe.fit(SCHEME, train, train_head(train, cosines, args.steps)),
        "Trained through the hash": trained,
    }
    print(roe.evaluate(test, schemes))

    log_in(trained, *test.split_speakers())
    print(roe.privacy.audit(test, trained, sections=["irreversibility"], effort=args.effort))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("embeddings", nargs="?", help="any file that load_embeddings reads")
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--effort", type=float, default=1.0, help="of the audit")
    run(main, parser)
