"""Embedding: RawNet3 against its plain form, and whole pipelines against their peers."""

import os
import warnings
from functools import partial

import numpy as np
import torch
from options import load_corpus, load_encoder

import roe
from benchmarks.timing import grow, peer, race, speech


def rawnet3(_):
    """Embed 4 s and 8 s, against the plain module, and then ten minutes. The weights are random."""
    torch.manual_seed(0)
    module = roe.nn.RawNet3().eval()
    state = module.state_dict()

    @torch.inference_mode()
    def plain(wave):
        return module(torch.from_numpy(wave)[None])[0].numpy()

    for precision in ("bfloat16", "float32"):
        encoder = roe.RawNet3(state, precision=precision)
        for length in (4, 8):
            wave = speech(length)
            a, b = encoder.embed(wave, preprocess=False), plain(wave)
            cosine = a @ b / np.linalg.norm(a) / np.linalg.norm(b)
            name = f"RawNet3 {precision}, {length} s (cosine {cosine:.4f})"
            race(name, partial(encoder.embed, wave, preprocess=False), partial(plain, wave))
    grow("RawNet3: ten minutes", lambda n: partial(encoder.embed, speech(n), preprocess=False), 600)


def race_files(name, args, encoder, theirs):
    """Go from files to embeddings, with roe's defaults and with a peer."""
    corpus = load_corpus(args.folder)
    work = partial(roe.datasets.embed, corpus, encoder, progress=False)
    race(f"{len(corpus)} files, {name}", work, lambda: [theirs(p) for p in corpus.paths], 2)


def lists(args):
    """Embed a list of paths, against the same files as a corpus."""
    corpus = load_corpus(args.folder)
    encoder = load_encoder(args)
    whole = partial(roe.datasets.embed, corpus, encoder, progress=False)
    race("embed of a list, against datasets.embed", partial(encoder.embed, corpus.paths), whole, 2)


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
