import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from support import ROOT, VOICES, encode, linux_only, normal, python


@linux_only
def test_lstms_run_on_one_thread_and_other_threads_do_not_notice(ge2e, speech):
    seen, before = [], torch.get_num_threads()

    def look(module, _):
        if isinstance(module, torch.nn.LSTM):
            with ThreadPoolExecutor(1) as other:
                seen.append((torch.get_num_threads(), other.submit(torch.get_num_threads).result()))

    torch.set_num_threads(3)
    try:
        with torch.nn.modules.module.register_module_forward_pre_hook(look):
            ge2e.embed(speech)
        assert seen == [(1, 3), (1, 3)]
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="needs torch 2.9")
@pytest.mark.slow
def test_full_precision_on_cuda_leaves_the_callers_settings_alone():
    code = """
import torch
from roe._inference import inference
b = torch.backends
b.fp32_precision, b.cudnn.deterministic = "tf32", True
def show(): print(b.cudnn.conv.fp32_precision, b.cuda.matmul.fp32_precision, b.cudnn.deterministic)
with inference(torch.device("cuda")):
    show()
show()
b.fp32_precision = "ieee"
show()
"""
    assert python("-c", code).splitlines() == ["ieee ieee True", "tf32 tf32 True", "ieee ieee True"]


@linux_only
@pytest.mark.slow
def test_forked_workers_finish_after_the_parent_has_decoded_and_embedded():
    code = """
import gc, multiprocessing, os, sys, numpy as np, torch, roe
from support.rawnet3_fixture.make_checkpoint import make_state
encoder = roe.RawNet3(make_state())
def work(_):
    gc.collect()
    return encoder.embed(roe.preprocess(sys.argv[1])[:8000])
x = work(0)
gc.disable()
before = len(os.listdir("/proc/self/task"))
roe.load_audio(sys.argv[2])
print(len(os.listdir("/proc/self/task")) - before)
with multiprocessing.get_context("fork").Pool(2) as pool:
    ys = pool.map_async(work, range(2)).get(60)
loader = torch.utils.data.DataLoader(
    range(2), num_workers=2, collate_fn=work, timeout=60, multiprocessing_context="fork"
)
print(min(x @ y / (x @ x) for y in [*ys, *loader]) > 0.999)
"""
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(encode(0.1 * normal(9000), "flac", "flac"))
        voice = VOICES / "synthetic-john" / "1.opus"
        assert python("-c", code, voice, file.name, cwd=ROOT / "tests").split() == ["0", "True"]
