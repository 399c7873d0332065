"""bmm attention, the RNN and the whole classifier: the cases of `interp bench`."""

import torch

from interp.bench.cases import Workload
from interp.bench.timings import FORWARD, OURS


def test_module(timer, subject, contest, device, batch, length):
    workload = Workload(subject, torch.device(device), batch, length)
    part, phase, contenders = contest
    results = timer.time([workload.case(part, phase, name) for name in contenders])
    real = workload.present if part == "rnn" else slice(None)
    for name, result in results.items():
        if phase != FORWARD:
            assert result[0].isfinite().all() and result[0].any()
        elif "inexact" in name:
            assert result.isfinite().all()
        else:
            torch.testing.assert_close(result[real], results[OURS][real], atol=2e-3, rtol=0)
