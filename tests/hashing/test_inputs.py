import dataclasses

import numpy as np
import pytest
import torch

import roe

from support import KEY, each_scheme, normal


@each_scheme
def test_type_layout_and_batch_do_not_change_codes(scheme):
    x = normal(4500, 40).astype(np.float16).astype(np.float32)
    codes = scheme.hash(x, KEY)
    assert codes.dtype == np.uint8
    assert codes.max() < scheme.k
    some = x[-6:]
    tensor = torch.tensor(some, requires_grad=True)
    forms = some.tolist(), np.float64(some), np.float16(some), np.asfortranarray(some), tensor
    for form in (*forms, list(tensor), some.astype(">f4")):
        np.testing.assert_array_equal(scheme.hash(form, KEY), codes[-6:])
    np.testing.assert_array_equal(scheme.hash(some[0], KEY), codes[-6])
    assert scheme.hash(tensor.bfloat16().view(2, 3, 40), KEY).shape == (2, 3, codes.shape[1])
    assert scheme.hash(x[:0], KEY).shape == (0, codes.shape[1])


@each_scheme
@pytest.mark.parametrize("scale", [2.0**-100, 2.0**120])
def test_extreme_scales_neither_vanish_nor_overflow(scheme, scale):
    x = normal(40)
    np.testing.assert_array_equal(scheme.hash(x * scale, KEY), scheme.hash(x, KEY))


@each_scheme
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (np.zeros(40), "all zeros"),
        (np.full(40, 0.3), "constant"),
        (np.r_[np.nan, np.arange(39)], "not finite"),
        (np.r_[np.arange(39), -np.inf], "not finite"),
        (np.r_[np.arange(39), 1e300], "not finite"),
    ],
)
def test_degenerate_embeddings_are_named(scheme, row, cause):
    with pytest.raises(roe.RoeError, match=f"Embedding 2 is {cause}"):
        scheme.hash(np.vstack([normal(2, 40), row]), KEY)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: roe.roe_hash(normal(64), KEY), "k=128 is more than"),
        (lambda: roe.iom_hash(normal(256), KEY, p=1), "p must be at least 2"),
        (lambda: roe.dense_roe_hash(normal(64), KEY, k=100), "must divide"),
        (lambda: roe.BioHash(m=65).hash(normal(64), KEY), "m=65 is more than"),
        (lambda: roe.RoE(t=-1), "t must be at least 0"),
        (lambda: roe.RoE(m=None), "whole number"),
        (lambda: roe.RoE(k=8.0), "whole number"),
        (lambda: roe.WTA(k=1), "at least 2"),
        (lambda: roe.IoM(p=1), "at least 2"),
        (lambda: roe.DenseRoE(m=100), "must divide"),
        (lambda: roe.RoE(m=10**9), "limit"),
        (lambda: roe.RoE(p=17), "limit"),
        (lambda: roe.DenseRoE(k=2**17), "limit"),
        (lambda: roe.RoE(m=65_536, k=4096), "limit"),
        (lambda: roe.GRPIoM(m=65_536, k=64).hash(normal(256), KEY), "limit"),
        (lambda: roe.dense_roe_hash(normal(48_000), KEY), "limit"),
        (lambda: roe.dense_roe_hash(3.0, KEY), "shape"),
        (lambda: roe.dense_roe_hash([[1, 2], [3]], KEY), "rectangular"),
        (lambda: roe.dense_roe_hash("alice.wav", KEY), "real numbers"),
        (lambda: roe.RoE().hash_with(normal(200), roe.RoE().parameters(KEY, 256)), "200 dim"),
        (lambda: roe.RoE().hash_with(normal(256), roe.WTA().parameters(KEY, 256)), "positions"),
        (lambda: roe.RoE().hash_with(normal(256), KEY), "WindowParameters"),
    ],
)
def test_bad_arguments_name_their_cause(call, cause):
    with pytest.raises(roe.RoeError, match=cause):
        call()


@pytest.mark.parametrize(
    ("scheme", "change"),
    [
        (roe.RoE(), {"permutations": np.full((512, 2, 128), 256)}),
        (roe.RoE(), {"positions": np.full(512, 128)}),
        (roe.RoE(), {"positions": np.zeros(3, int)}),
        (roe.DenseRoE(), {"signs": np.ones((3, 128))}),
        (roe.DenseRoE(), {"permutation": np.arange(1, 257)}),
    ],
)
def test_hand_made_parameters_cannot_lead_a_kernel_out_of_bounds(scheme, change):
    with pytest.raises(roe.RoeError):
        scheme.hash_with(normal(256), dataclasses.replace(scheme.parameters(KEY, 256), **change))
