"""Train a small network through RoE and through a custom scheme. Then evaluate and audit it.

    python examples/train_head.py              # built-in CAM++ embeddings
    python examples/train_head.py crema.npz    # any embeddings of 30 speakers or more

Half of the speakers train the networks, and the others test them. A network gains most on speech
that is unlike what the encoder was trained on.
"""

import argparse

import numpy as np
import torch
from options import run
from torch import nn
from torch.nn import functional

import roe

BATCH = 64


class Signs(roe.Scheme):
    """A custom scheme: the signs of 512 keyed projections."""

    def parameters(self, key, dim):
        """Return the directions."""
        return key.normal(f"signs/dim={dim}", (dim, 512))

    def hash_with(self, x, directions):
        """Return the signs."""
        return x @ directions > 0


def soft_signs(x, y, directions):
    """Stand in for `Signs`, with a tanh in place of each sign."""
    directions = x.new_tensor(directions)
    a, b = (torch.tanh(2 * functional.normalize(one, dim=-1) @ directions) for one in (x, y))
    return (1 + a * b).mean(dim=-1) / 2


class Head(nn.Module):
    """A residual network, which starts by only removing the mean."""

    def __init__(self, mean):
        super().__init__()
        self.register_buffer("mean", mean)
        self.layers = nn.Sequential(nn.Linear(len(mean), 256), nn.Tanh(), nn.Linear(256, len(mean)))
        for tensor in self.layers[-1].parameters():
            nn.init.zeros_(tensor)

    def forward(self, x):
        """Map embeddings of shape (n, dim)."""
        return x - self.mean + self.layers(x - self.mean)


def cosines(x, step):
    """Score all pairs of a batch, unprotected."""
    return functional.normalize(x) @ functional.normalize(x).T


def through(scheme, surrogate=None):
    """Return a function that scores through a hash, under a new key at each step."""

    def score_all(x, step):
        return roe.nn.Hash(scheme, roe.Key.from_seed(step), x.shape[1], surrogate).score_all(x, x)

    return score_all


def contrastive_loss(scores, speakers):
    """Return a loss that is low where each recording scores best against its own speaker's."""
    is_self = torch.eye(len(scores), dtype=torch.bool)
    is_mated = (speakers[:, None] == speakers) & ~is_self
    logits = scores / scores[~is_self].std().detach()  # one scale for every kind of score
    return -logits.masked_fill(is_self, -torch.inf).log_softmax(dim=1)[is_mated].mean()


def train_head(data, score_all, steps):
    """Return a trained network."""
    torch.manual_seed(0)
    x = torch.tensor(data.embeddings)
    speakers = torch.tensor(np.unique(data.speakers, return_inverse=True)[1])
    head = Head(x.mean(dim=0))
    optimiser = torch.optim.Adam(head.parameters(), lr=3e-4)
    for step in range(steps):
        batch = torch.randperm(len(x))[:BATCH]
        optimiser.zero_grad()
        contrastive_loss(score_all(head(x[batch]), step), speakers[batch]).backward()
        optimiser.step()
    return head


def main(args):
    """Put each scheme behind each kind of map, and test them all."""
    data = roe.datasets.builtin("campp")
    if args.embeddings:
        data = roe.datasets.load_embeddings(args.embeddings)
    train, test = data.split_speakers(seed=args.seed)
    on_cosine = train_head(train, cosines, args.steps)
    hashes = {"RoE": (roe.RoE(m=256, k=16, p=1, t=8), None), "Signs": (Signs(), soft_signs)}
    schemes = {}
    for name, (scheme, surrogate) in hashes.items():
        own = train_head(train, through(scheme, surrogate), args.steps)
        schemes[f"{name}, alone"] = scheme
        schemes[f"{name}, default map"] = roe.fit(scheme, train)
        schemes[f"{name}, trained on the cosine"] = roe.fit(scheme, train, on_cosine)
        schemes[f"{name}, trained through it"] = trained = roe.fit(scheme, train, own)
    print(roe.evaluate(test, schemes), end="\n\n")
    print(roe.privacy.audit(test, trained, sections=["irreversibility"], effort=args.effort))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("embeddings", nargs="?", help="any file that load_embeddings reads")
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0, help="divides the speakers")
    parser.add_argument("--effort", type=float, default=1.0, help="of the audit")
    run(main, parser)
