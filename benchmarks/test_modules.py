"""bmm attention, the RNN and the whole classifier: the cases of `interp bench`."""

import torch

from interp.bench.cases import Workload
from interp.bench.timings import FORWARD, OURS


def test_module(timer, subject, choice, device, batch, length):
    workload = Workload(subject, torch.device(device), batch, length)
    result = timer.time(workload.case(choice))
    if choice.phase != FORWARD:
        assert result[0].isfinite().all() and result[0].any()
    elif "inexact" in choice.contender:
        assert result.isfinite().all()
    else:
        real = workload.present if choice.part == "rnn" else slice(None)
        expected = torch.no_grad()(workload.way(choice.part, OURS)[0])()
        torch.testing.assert_close(result[real], expected[real], atol=2e-3, rtol=0)
