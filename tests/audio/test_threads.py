from concurrent.futures import ThreadPoolExecutor

import torch

import roe

from support import linux_only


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
            ge2e.embed(roe.audio.keep_speech(speech))
        assert seen == [(1, 3), (1, 3)]
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)
