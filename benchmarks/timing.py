"""Times one case soundly, and records what is needed to judge the figure."""

import contextlib
import ctypes
import time
from importlib.metadata import version
from pathlib import Path

import torch

_STATUS = Path("/proc/self/status")


class Timer:
    def __init__(self, benchmark, grid, device):
        self.benchmark, self.grid, self.device = benchmark, grid, torch.device(device)

    def _wait(self):
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)

    def _reset_peak(self):
        """Returns the memory in use now, above which the peak is counted."""
        if self.device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(self.device)
        else:
            with contextlib.suppress(OSError, AttributeError, TypeError):
                ctypes.CDLL(None).malloc_trim(0)  # Or memory freed by earlier cases would hide it.
                Path("/proc/self/clear_refs").write_text("5")
        return self._peak()

    def _peak(self):
        """Of the GPU's tensors, or of this process where Linux reports it."""
        if self.device.type == "cuda":
            return torch.cuda.max_memory_allocated(self.device)
        if _STATUS.exists():
            return 1024 * int(_STATUS.read_text().split("VmHWM:")[1].split()[0])
        return None

    def __call__(
        self,
        work,
        *,
        suite,
        case,
        contender,
        tokens,
        flop=None,
        prepare=tuple,
        warm_up=None,
        **sizes,
    ):
        """Time `work(*prepare())` and return its result. A long job brings a short `warm_up`."""

        def setup():
            arguments = prepare()
            self._wait()
            return arguments, {}

        def timed(*arguments):
            result = work(*arguments)
            self._wait()
            return result

        held = self._reset_peak()
        if warm_up:
            warm_up()
            rounds = 1 if tokens > 100_000 else self.grid.job_rounds
        else:
            start = time.perf_counter()
            timed(*prepare())
            rounds = min(200, max(2, int(self.grid.seconds / (time.perf_counter() - start))))
        self.benchmark.group = f"{suite}: {case}"
        result = self.benchmark.pedantic(timed, setup=setup, rounds=rounds)
        if self.benchmark.stats:
            seconds, cuda = self.benchmark.stats.stats.median, self.device.type == "cuda"
            self.benchmark.extra_info.update(
                suite=suite,
                case=case,
                contender=contender,
                **sizes,
                device=self.device.type,
                device_name=torch.cuda.get_device_name(self.device)
                if cuda
                else torch.cpu.get_capabilities().get("cpu_name"),
                tokens_per_second=tokens / seconds,
                gflops=flop and flop / seconds / 1e9,
                peak_memory_bytes=None if held is None else self._peak() - held,
                threads=torch.get_num_threads(),
                tf32={
                    "matmul": torch.backends.cuda.matmul.fp32_precision,
                    "rnn": torch.backends.cudnn.rnn.fp32_precision,
                },
                versions={
                    name: version(name) for name in ("attn-interp", "torch", "captum", "numba")
                },
            )
        return result
