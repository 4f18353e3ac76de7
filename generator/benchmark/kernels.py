"""Times generated kernels on the GPU, against a streaming copy and PyTorch."""

import math
import statistics
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from generator.codegen.renderer import SourceTree
from generator.model.op import Code
from generator.runtime.arrays import Array, to_device_bytes
from generator.runtime.compiled_op import CompiledOp
from generator.runtime.planner import Plan
from generator.runtime.runners.cuda import CudaRunner
from generator.toolchain.build_cache import build_artifacts
from generator.verification.reference import bind_arguments, compile_function
from generator.verification.test_case import TestCase
from generator.verification.verifier import plan_test_case

# Buffers rotate until a launch's data has been evicted from the cache. A case below _SMALL_BYTES is bound by
# launch latency, runs warm as it would in a model, and has no meaningful bandwidth bound.
_ROTATED_BYTES = 512 << 20
_SMALL_BYTES = 16 << 20

_BATCH_COUNT = 7
_LAUNCHES_PER_BATCH = 20
_DELAY_CYCLES = 3_000_000  # stalls the stream until a batch is enqueued


@dataclass(frozen=True)
class KernelTiming:
    op: str
    case: str
    types: str
    storage: str  # the floating-point type, if the case has one
    kernels: tuple[str, ...]
    microseconds: float
    floor: float | None  # the bandwidth bound, in microseconds
    torch: float | None

    @property
    def bound_ratio(self) -> float | None:
        return self.microseconds / self.floor if self.floor else None


class KernelTimer:
    def __init__(self, runner: CudaRunner, tree: SourceTree, with_torch: bool = True) -> None:
        self._runner = runner
        self._driver = runner.driver
        self._torch: Any = import_module("torch") if with_torch and find_spec("torch") else None
        if self._torch and not self._torch.cuda.is_available():
            self._torch = None
        (cubin,) = build_artifacts(tree, [runner.make_cubin_job("harness/BandwidthBaseline.cu")])
        with runner.activate():
            self._module = self._driver.module_from_buffer(cubin.read_bytes())
            self._delay_kernel = self._module.get_function("hold").prepare("q")
            self.bytes_per_microsecond = self._measure_bandwidth()

    def measure_case(self, compiled: CompiledOp, test_case: TestCase) -> KernelTiming:
        arrays, tensors = test_case.generate_inputs(), test_case.describe_inputs()
        plan = plan_test_case(compiled, test_case)
        bytes_read = sum(plan.buffer_bytes[: len(arrays)])
        if test_case.spec.elements_read is not None:
            bytes_read = test_case.spec.elements_read * tensors[0].dtype.size
        traffic = bytes_read + sum(plan.buffer_bytes[len(arrays) :][: len(plan.outputs)])
        set_count = math.ceil(_ROTATED_BYTES / traffic) if traffic >= _SMALL_BYTES else 1
        has_bound = traffic >= _SMALL_BYTES and test_case.spec.is_bandwidth_bound
        device_inputs = [to_device_bytes(array, tensor.packed) for array, tensor in zip(arrays, tensors, strict=True)]
        with self._runner.activate():
            return KernelTiming(
                test_case.op.name,
                test_case.spec.name,
                test_case.types,
                next((each.name for each in test_case.binding.values() if each.is_float), test_case.types),
                tuple(launch.kernel for launch in plan.launches),
                self._time_plan(compiled, plan, device_inputs, set_count),
                traffic / self.bytes_per_microsecond if has_bound else None,
                self._time_torch(test_case, arrays, set_count) if self._torch else None,
            )

    def _measure_bandwidth(self) -> float:
        """Returns bytes per microsecond for the faster of the streaming kernel and the driver's copy."""
        size, threads = 1 << 30, 256
        kernel = self._module.get_function("stream_copy").prepare("PP")
        with self._runner.allocate(size) as source, self._runner.allocate(size) as destination:
            random_bytes = np.random.default_rng(0).integers(0, 2**64, size // 128, np.uint64).view(np.uint8)
            for offset in range(0, size, random_bytes.size):
                self._runner.write(source + offset, random_bytes)
            copies: list[Callable[[int], object]] = [
                lambda _: kernel.prepared_call((size // 16 // threads, 1), (threads, 1, 1), source, destination),
                lambda _: self._driver.memcpy_dtod_async(destination, source, size),
            ]
            return 2 * size / min(map(self._measure_median, copies))

    def _time_plan(self, compiled: CompiledOp, plan: Plan, inputs: Sequence[Array], set_count: int) -> float:
        with ExitStack() as stack:
            allocate = self._runner.allocate
            buffers = [[stack.enter_context(allocate(size)) for size in plan.buffer_bytes] for _ in range(set_count)]
            for index, data in enumerate(inputs):
                self._runner.write(buffers[0][index], data)
                for addresses in buffers[1:]:
                    self._driver.memcpy_dtod(addresses[index], buffers[0][index], data.size)
            for addresses in buffers:
                compiled.write_constants(plan, addresses)
            launches = [[(launch, launch.bind_params(each)) for launch in plan.launches] for each in buffers]

            def enqueue(index: int) -> None:
                for launch, params in launches[index % set_count]:
                    compiled.launch(launch.kernel, launch.blocks, launch.threads, launch.shared_bytes, params)

            return self._measure_median(enqueue)

    def _time_torch(self, test_case: TestCase, arrays: Sequence[Array], set_count: int) -> float | None:
        torch, op, attributes = self._torch, test_case.op, test_case.resolve_attributes()
        code = Code(test_case.spec.peer, op.location) if test_case.spec.peer else test_case.variant.test.peer
        if code is None:
            return None
        first_set = []
        for (operand, each, _), array in zip(test_case.operands, arrays, strict=True):
            tensor = torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))
            tensor = tensor if each.value is not None else tensor.cuda()  # a scalar's value is read on the host
            tensor = tensor.movedim(1, -1).contiguous().movedim(-1, 1) if each.packed else tensor
            first_set.append(tensor != 0 if operand.is_boolean else tensor)
        rotated = [first_set, *([tensor.clone() for tensor in first_set] for _ in range(set_count - 1))]
        calls = [{"inputs": each} if test_case.spec.peer else bind_arguments(op, each, attributes) for each in rotated]
        float_lists = [a.name for a in op.attributes if a.kind.item_type is float and not a.kind.per_channel]
        for name in () if test_case.spec.peer else float_lists:
            weights = torch.tensor(calls[0][name], dtype=first_set[0].dtype, device="cuda")
            calls = [call | {name: weights} for call in calls]
        function = compile_function(code, list(calls[0]), torch=torch)
        results = [None] * set_count  # kept alive, so that the outputs rotate too

        def enqueue(index: int) -> None:
            results[index % set_count] = None
            results[index % set_count] = function(**calls[index % set_count])

        return self._measure_median(enqueue)

    def _measure_median(self, enqueue: Callable[[int], object]) -> float:
        """Returns the median device time per call, in microseconds. The first batch is a warm-up."""
        start, end = self._driver.Event(), self._driver.Event()
        times = []
        for batch in range(_BATCH_COUNT + 1):
            self._delay_kernel.prepared_call((1, 1), (1, 1, 1), _DELAY_CYCLES)
            start.record()
            for launch in range(_LAUNCHES_PER_BATCH):
                enqueue(batch * _LAUNCHES_PER_BATCH + launch)
            end.record()
            end.synchronize()
            times.append(end.time_since(start) * 1000 / _LAUNCHES_PER_BATCH)
        return float(statistics.median(times[1:]))
