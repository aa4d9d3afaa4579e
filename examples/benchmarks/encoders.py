"""Embedding: RawNet3 against its plain form, and whole pipelines against their peers."""

import os
import warnings
from functools import partial

import numpy as np
import torch
from options import load_corpus, load_encoder

import roe
from benchmarks.plain_rawnet3 import PlainRawNet3
from benchmarks.timing import grow, peer, race, speech
from roe.encoders.rawnet3.weights import layout


def synthetic_weights():
    """Return random weights for RawNet3, which cost as much to run as trained ones."""
    torch.manual_seed(0)
    state = {
        name: torch.randn(shape) / np.sqrt(np.prod(shape[1:]) if shape[1:] else 100)
        for name, shape in layout(256, 1536).items()
    }
    for name in state:
        if name.endswith(("running_var", "weight")) and state[name].ndim == 1:
            state[name] += 1
    sinc = {
        "low_hz_": torch.linspace(0, 7800, 128)[:, None],
        "band_hz_": torch.full((128, 1), 60.0),
        "window_": torch.hamming_window(251, periodic=False)[:125],
        "n_": 2 * torch.pi * torch.arange(-125.0, 0)[None] / 16_000,
    }
    return state | {f"conv1.filterbank.{name}": tensor for name, tensor in sinc.items()}


def rawnet3(_):
    """Embed 4 s and 8 s, against the specification written plainly, and then ten minutes."""
    state = synthetic_weights()
    plain = PlainRawNet3(state)
    for precision in ("bfloat16", "float32"):
        encoder = roe.RawNet3(state, precision=precision)
        for length in (4, 8):
            wave = speech(length)
            a, b = encoder.embed(wave, preprocess=False), plain.embed(wave)
            cosine = a @ b / np.linalg.norm(a) / np.linalg.norm(b)
            name = f"RawNet3 {precision}, {length} s (cosine {cosine:.4f})"
            race(name, partial(encoder.embed, wave, preprocess=False), partial(plain.embed, wave))
    grow("RawNet3: ten minutes", lambda n: partial(encoder.embed, speech(n), preprocess=False), 600)


def race_files(name, args, encoder, theirs):
    """Go from files to embeddings, with roe's defaults and with a peer."""
    corpus = load_corpus(args.folder)
    work = partial(roe.datasets.embed, corpus, encoder, progress=False)
    race(f"{len(corpus)} files, {name}", work, lambda: [theirs(p) for p in corpus.paths], 2)


def ge2e(args):
    """Embed files, against Resemblyzer's own pipeline."""
    encoder = roe.GE2E.from_pretrained()
    os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"  # roe has just checked that file's hash
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if module := peer("resemblyzer"):
            embed = module.VoiceEncoder("cpu", verbose=False).embed_utterance
            name = "GE2E, against Resemblyzer"
            race_files(name, args, encoder, lambda path: embed(module.preprocess_wav(path)))
    del os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"]


def onnx(args):
    """Embed files, against sherpa-onnx on all cores. Unlike roe, it does not look for speech."""
    model = args.checkpoint or args.encoder or ""
    if not model.endswith(".onnx"):
        print("Left out: sherpa-onnx, which needs --encoder FILE.onnx.")
    elif (sherpa := peer("sherpa_onnx")) and (soundfile := peer("soundfile")):
        config = sherpa.SpeakerEmbeddingExtractorConfig(model, num_threads=os.cpu_count())
        extractor = sherpa.SpeakerEmbeddingExtractor(config)

        def theirs(path):
            samples, rate = soundfile.read(path, dtype="float32")
            stream = extractor.create_stream()
            stream.accept_waveform(rate, samples)
            stream.input_finished()
            return extractor.compute(stream)

        race_files("ONNX, against sherpa-onnx", args, load_encoder(args), theirs)
