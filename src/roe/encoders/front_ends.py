"""The features that WeSpeaker's and 3D-Speaker's models take.

Both are Kaldi's filter bank: 80 bands, 25 ms every 10 ms, no dither, and each band's mean over
time subtracted. They differ in the samples' scale and in the window, as WeSpeaker's
bin/infer_onnx.py and 3D-Speaker's process/processor.py show.
"""

from __future__ import annotations

from collections.abc import Mapping

import torch

from roe._checks import Array, import_torchaudio, shown
from roe._inference import inference, one_thread
from roe.audio.waves import SAMPLE_RATE
from roe.errors import ModelError, ParameterError

BANDS = 80
FRONT_ENDS = {"wespeaker": (32_768, "hamming"), "3d-speaker": (1, "povey")}


def features(wave: Array, front_end: str) -> Array:
    """Return shape (frames, 80)."""
    scale, window = FRONT_ENDS[front_end]
    kaldi = import_torchaudio("compliance.kaldi")
    with inference(cpu := torch.device("cpu")), one_thread():
        samples = torch.tensor(wave[None] * scale, device=cpu)
        bands = kaldi.fbank(samples, num_mel_bins=BANDS, window_type=window, dither=0.0)
        result: Array = (bands - bands.mean(0)).float().numpy()
    return result


def identify(
    given: str | None, metadata: Mapping[str, str], input_name: str, outputs: list[str]
) -> str:
    """Return the front end that is given, or that a model's metadata or input names."""
    if given not in (None, *FRONT_ENDS):
        raise ParameterError(f"front_end is one of {list(FRONT_ENDS)}, not {shown(given)}.")
    if (rate := metadata.get("sample_rate", str(SAMPLE_RATE))) != str(SAMPLE_RATE):
        raise ModelError(f"The model is for a sample rate of {rate}, and roe's audio is 16 kHz.")
    by_name = {"feats": "wespeaker", "feature": "3d-speaker"}
    if "embedding" in outputs:  # torch names any input x, so that name alone says nothing
        by_name["x"] = "3d-speaker"
    found = given or metadata.get("framework", by_name.get(input_name, "")).lower()
    if found not in FRONT_ENDS:
        clue = f"its framework is {found!r}" if found else f"its input is named {input_name!r}"
        raise ModelError(
            f"Nothing in the model says which features it takes ({clue}), and a guess would give "
            f"plausible, wrong embeddings. Pass front_end=, one of {list(FRONT_ENDS)}."
        )
    return found
