import numpy as np
import pytest
import torch

import roe
from roe.audio import add_noise, augmentation, reverberate, telephone

from support import normal


def decibels(a, b):
    return 10 * np.log10(np.sum(a**2) / np.sum(b**2))


@pytest.mark.parametrize("noise", [None, normal(999)])
def test_noise_has_the_ratio_asked_for_and_a_seed(speech, noise):
    noisy = add_noise(speech, 7, noise=noise)
    assert decibels(speech, noisy - speech) == pytest.approx(7, abs=0.01)
    np.testing.assert_array_equal(noisy, add_noise(speech, 7, noise=noise))
    assert not np.allclose(noisy, add_noise(speech, 7, noise=noise, seed=1))


def test_reverberation_decays_by_60_db_in_rt60():
    response = reverberate(np.eye(1, 16_000)[0], rt60=0.5)
    assert decibels(response[1:801], response[4001:4801]) == pytest.approx(30, abs=1.5)


def test_a_measured_response_adds_no_delay(speech):
    np.testing.assert_allclose(reverberate(speech, response=[0, 0, 0, 2.0]), speech, atol=1e-5)


@pytest.mark.parametrize(
    ("hertz", "low", "high"), [(100, -99, -30), (1000, -1, 1), (5000, -150, -40)]
)
def test_the_telephone_band(hertz, low, high):
    tone = 5 * np.sin(2 * np.pi * hertz * np.arange(16_001) / 16_000)
    heard = telephone(tone)
    assert heard.shape == tone.shape
    assert low < decibels(heard[1000:-1000], tone[1000:-1000]) < high


def test_the_callers_autocast_does_not_reach_the_telephone_line(speech):
    with torch.autocast("cpu"):
        heard = telephone(speech)
    np.testing.assert_array_equal(heard, telephone(speech))


def test_silence_has_no_snr():
    with pytest.raises(roe.RoeError, match="silent"):
        add_noise(np.zeros(100), 10)


def test_random_channels_are_seeded_varied_and_keep_the_length(speech):
    wave = speech[8000:24_001]
    copies = np.stack([roe.audio.random_channel(wave, seed=seed) for seed in range(60)])
    assert (copies.shape, copies.dtype) == ((60, 16_001), np.float32)
    assert len(np.unique([wave, *copies], axis=0)) == 61
    np.testing.assert_array_equal(roe.audio.random_channel(wave, seed=7), copies[7])
    power = np.abs(np.fft.rfft([wave, *copies])) ** 2
    high = power[:, 6500:].sum(axis=1) / power.sum(axis=1)
    assert 0.15 < np.mean(high[1:] < high[0] / 100) < 0.7  # those with a narrow band


@pytest.mark.parametrize(
    "codec", [augmentation.OPUS, augmentation.MP3, augmentation.AAC], ids=lambda c: c.encoder
)
def test_a_codec_adds_no_delay_and_loses_more_at_a_lower_rate(codec, speech):
    ends = codec.bit_rates[0], codec.bit_rates[-1]
    low, high = (
        augmentation.round_trip(np.array(speech), codec, rate)[: len(speech)] for rate in ends
    )
    assert 0 < decibels(speech, low - speech) < decibels(speech, high - speech) - 3
