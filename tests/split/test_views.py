"""What each party sees, and the attacks that a weaker protocol would fall to."""

import math

import numpy as np
import pytest
from scipy import stats

import roe
from roe import split
from roe.schemes.masked import pad, quantised, signed
from roe.split import product
from roe.split.ciphertexts import DEGREE, PRIMES, PUBLIC_KEY, QUERY, RESULT, library
from roe.split.format import open_share
from roe.split.holder import issue

from support import KEY, cosine, normal, population

SEAL, CONTEXT = library()
P0, P1 = PRIMES[:2]


class Theft(roe.Scheme):
    """The audit's key is the stolen one. It stores what the thief has left after using that key."""

    def __init__(self, stolen):
        self.stolen = stolen

    def hash_with(self, x, key):
        rows = [self.enrol(one, key) for one in x.reshape(-1, x.shape[-1])]
        return np.reshape(rows, x.shape).view(np.int16)

    def enrol(self, x, stolen):
        secret = roe.Key.generate()
        own, theirs = (stolen, secret) if self.stolen == "service" else (secret, stolen)
        first = secret if self.stolen == "old holder" else theirs
        if self.stolen == "old holder":  # and the service's: everything but the newest key
            own, first = stolen.derive("service"), stolen
        template = split.enroll(x, own, split.KeyHolder(first).answer, context="a")
        if self.stolen == "old holder":
            ask = split.KeyHolder(secret, [first]).answer
            template = split.rekey(template, own, ask, context="a")
        share = open_share(template, own, "a")
        holders = issue(stolen, share.ticket[8:24], share.label, len(x))[1]
        left = {"service": share.values, "holder": template.codes + holders}
        return left.get(self.stolen, share.values + holders)

    def match(self, a, b):
        return cosine(a, b)


@pytest.mark.parametrize("stolen", ["service", "holder", "old holder", "both"])
@pytest.mark.slow
def test_the_audits_attacks_get_the_voice_from_both_keys_and_from_nothing_less(stolen):
    data, options = population(18, 6, 16, 0.4), {"n_victims": 12, "effort": 0.01, "fmr": 0.05}
    data.embeddings += 0.5
    report = roe.privacy.audit(data, Theft(stolen), sections="irreversibility", **options)
    best = report.irreversibility["Inversion"].cosine
    assert best > 0.99 if stolen == "both" else best < report.population_mean.cosine + 0.05


def decrypted(secret, ciphertext):
    SEAL.Decryptor(CONTEXT, secret).decrypt(ciphertext, plain := SEAL.Plaintext())
    plain.resize(DEGREE)
    return np.array([plain.data(i) for i in range(DEGREE)])


@pytest.mark.slow
def test_all_that_the_holder_decrypts_is_uniform_whatever_the_decision(monkeypatch):
    ask, x, real, views = (
        split.KeyHolder(KEY.derive("h"), attempts=None).answer,
        normal(64),
        product.decrypt,
        [],
    )

    def watch(secret, message, length):
        whole = decrypted(secret, RESULT.unpack(message))
        views.append([whole[length - 1], *whole[:: DEGREE // 64]])
        return real(secret, message, length)

    monkeypatch.setattr(product, "decrypt", watch)
    template = split.enroll(x, KEY, ask, context="a")
    for sign in [1, -1] * 60:
        assert split.verify(template, sign * x, KEY, ask, threshold=0, context="a") == (sign > 0)
    for view in np.reshape(views, (60, 4, -1)).swapaxes(0, 1):  # each round of each decision
        for values in (view[:, 0], view.ravel()):
            assert stats.kstest(values / 2**16, "uniform").pvalue > 1e-6
            assert stats.chisquare(np.bincount(values % 4, minlength=4)).pvalue > 1e-6


def service(message, b, without=None):
    """The service's part, as it is or with a step left out."""
    if without is None:
        return RESULT.unpack(product.multiply(message, b, 0))
    value, evaluator = QUERY.unpack(message[PUBLIC_KEY.size :]), SEAL.Evaluator(CONTEXT)
    mask = product.plaintext(pad(KEY.derive("mask"), DEGREE))
    evaluator.multiply_plain_inplace(value, product.plaintext(b[::-1]))
    if without == "fresh encryption":
        evaluator.add_plain_inplace(value, mask)
        evaluator.mod_switch_to_inplace(value, CONTEXT.last_parms_id())
    else:
        SEAL.Encryptor(CONTEXT, PUBLIC_KEY.unpack(message[: PUBLIC_KEY.size])).encrypt(
            mask, fresh := SEAL.Ciphertext()
        )
        evaluator.add_inplace(value, fresh)
    return value


def residues(ciphertext):
    """Return shape (2 polynomials, primes, DEGREE)."""
    words = ciphertext.dyn_array()
    return np.array([words[i] for i in range(words.size())]).reshape(2, -1, DEGREE)


def shifts(polynomial, count):
    """Return the matrix that multiplies it by one of `count` coefficients, modulo X^DEGREE + 1."""
    return np.stack(
        [np.r_[-polynomial[DEGREE - i :], polynomial[: DEGREE - i]] for i in range(count)], 1
    )


def noise(secret, ciphertext):
    """Return c₀ + c₁·s − (Q / t)·m. It is small, so the first prime is enough to find it."""
    probe = np.zeros((2, DEGREE), "<u8")
    probe[:, 0] = 1, P0 >> 16  # which decrypts to the secret itself
    s = signed(decrypted(secret, craft(probe))).astype(np.int64)
    (c0, *_), (c1, *rest) = residues(ciphertext)
    full = np.r_[np.convolve(c1, s), 0]
    modulus = P0 * (P1 if rest else 1)
    scaled = [modulus * int(m) % (P0 << 16) / 2**16 for m in decrypted(secret, ciphertext)]
    return ((c0 + full[:DEGREE] - full[DEGREE:]) % P0 - np.array(scaled) + P0 / 2) % P0 - P0 / 2


def craft(polynomials):
    """Return a last-level ciphertext with these coefficients."""
    parts = []
    for row in polynomials.view(np.uint8).reshape(2, DEGREE, 8):
        parts += [
            row[:, :3].tobytes(),
            np.packbits(row[:, 3] >> np.arange(5)[:, None] & 1).tobytes(),
        ]
    return RESULT.unpack(b"".join(parts))


@pytest.mark.parametrize("without", ["modulus switch", None])
def test_the_noise_gives_the_probe_only_without_the_modulus_switch(without):
    y, (secret, message) = quantised(normal(256)), product.encrypt(pad(KEY, 256))
    sent = noise(secret, QUERY.unpack(message[PUBLIC_KEY.size :]))
    returned = noise(secret, service(message, y, without))
    likeness = cosine(np.linalg.lstsq(shifts(sent, 256), returned)[0][::-1], signed(y))
    assert likeness > 0.999 if without else abs(likeness) < 0.4  # over 6 sd from 0


def shortest(basis):
    """Return the first vector of an LLL-reduced basis of whole numbers."""
    k = 1
    while k < len(basis):
        r = np.linalg.qr(np.float64(basis).T, "r")
        for j in reversed(range(k)):
            times = round(r[j, k] / r[j, j])
            basis[k] -= times * basis[j]
            r[:, k] -= times * r[:, j]
        if r[k, k] ** 2 + r[k - 1, k] ** 2 < 0.9 * r[k - 1, k - 1] ** 2:
            basis[[k - 1, k]], k = basis[[k, k - 1]], max(1, k - 1)
        else:
            k += 1
    return basis[0]


@pytest.mark.parametrize("without", ["fresh encryption", None])
def test_the_random_half_gives_the_probe_only_without_the_fresh_encryption(without):
    """The returned c₁ would be the sent one times the probe, rounded: a lattice problem."""
    dim, samples, y = 8, 6, quantised(normal(8))
    _, message = product.encrypt(pad(KEY, dim))
    low, high = residues(QUERY.unpack(message[PUBLIC_KEY.size :]))[1].astype(object)
    sent = (low * P1 * pow(P1, -1, P0) + high * P0 * pow(P0, -1, P1)) % (P0 * P1)
    returned = residues(service(message, y, without))[1, 0].astype(object) * P1
    basis = np.diag([1] * dim + [100] + [P0 * P1 >> 52] * samples).astype(object)
    basis[:dim, dim + 1 :] = shifts(sent, dim)[:samples].T >> 52
    basis[dim, dim + 1 :] = -returned[:samples] >> 52
    found = shortest(basis)
    estimate = np.float64(found[:dim][::-1]) * math.copysign(1, found[dim])
    assert np.array_equal(estimate, signed(y)) == bool(without)
