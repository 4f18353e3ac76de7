"""Which GPU architectures and compiler flags `build` and the generated CMakeLists.txt select."""

import json
import os
import re
import shutil
import subprocess
from types import SimpleNamespace

import pytest

import generator.benchmark.memory
import generator.mnn.architectures
import generator.mnn.devices
from generator.codegen.compiler_flags import DEVICE_FLAGS, LIBRARY_FLAGS
from generator.codegen.renderer import Renderer
from generator.frontend.registry import load_ops, load_targets
from generator.mnn.devices import Gpu, list_visible_gpus
from generator.mnn.plugin import create_nvcc_toolset, create_sdk_toolset
from generator.support.errors import UserError
from generator.toolchain.build_cache import CompileJob, LinkJob, build_artifacts
from generator.toolchain.compilers import find_host_compiler, find_sdk_program

GEMM_SOURCE, OTHER_SOURCE = "execution/kernel/contraction/ContractionKernels.cu", "execution/kernel/RangeKernels.cu"

# Two usable devices around one whose query fails.
MOCK_DRIVER = """
#include <cstdio>
extern "C" {
int cuInit(unsigned) { return 0; }
int cuDeviceGetCount(int* count) { *count = 3; return 0; }
int cuDeviceGet(int* device, int index) { *device = 7 - index; return index == 1 ? 101 : 0; }
int cuDeviceGetAttribute(int* value, int attribute, int device) {
    *value = attribute == 75 ? (device == 7 ? 12 : 8) : attribute == 76 ? (device == 7 ? 0 : 6) : -1;
    return 0;
}
int cuDeviceGetPCIBusId(char* id, int size, int device) { std::snprintf(id, size, "0000:%02d:00.0", device); return 0; }
}
"""


def write_script(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.fixture
def bin_directory(tmp_path, monkeypatch):
    """First on the PATH."""
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("MNN_OPGEN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "bin"


@pytest.fixture
def mock_driver(monkeypatch):
    objects = (CompileJob(find_host_compiler().with_flags("-fPIC", "-c"), "driver.cpp"),)
    (library,) = build_artifacts(
        {"driver.cpp": MOCK_DRIVER}, [LinkJob(find_host_compiler().with_flags("-shared"), objects, "mock.so")]
    )
    monkeypatch.setattr(generator.mnn.devices, "_DRIVER_LIBRARY", str(library))


@pytest.fixture
def select_codes(bin_directory, monkeypatch):
    write_script(bin_directory / "nvcc", r"printf 'sm_%s\n' 75 80 86 89 90 120 100")

    def get_codes(capabilities, requested=None, source=GEMM_SOURCE):
        gpus = [Gpu(capability, "") for capability in capabilities]
        monkeypatch.setattr(generator.mnn.architectures, "list_visible_gpus", lambda: gpus)
        return set(re.findall(r",code=(\w+)", " ".join(create_nvcc_toolset(requested).get_device_tool(source).command)))

    return get_codes


@pytest.mark.usefixtures("mock_driver")
def test_gpus_are_listed_in_the_order_of_the_driver():
    assert list_visible_gpus() == [Gpu(120, "0000:07:00.0"), Gpu(86, "0000:05:00.0")]


def test_no_driver_means_no_gpus(monkeypatch, tmp_path):
    monkeypatch.setattr(generator.mnn.devices, "_DRIVER_LIBRARY", str(tmp_path / "absent.so"))
    assert list_visible_gpus() == []


@pytest.mark.gpu
def test_the_real_driver_agrees_with_pycuda():
    import pycuda.driver as driver

    devices = [driver.Device(index) for index in range(driver.Device.count())]
    expected = [Gpu(int("{}{}".format(*device.compute_capability())), device.pci_bus_id()) for device in devices]
    assert list_visible_gpus() == expected


@pytest.mark.usefixtures("mock_driver")
def test_peak_memory_is_measured_on_cuda_device_0(monkeypatch):
    usage = iter([2**20, 4 * 2**20])
    samples = []

    def get_memory_info(handle):
        samples.append(handle)
        return SimpleNamespace(used=next(usage, 0))

    def wait_for_samples():
        while len(samples) < 3:
            pass
        return "result"

    nvml = SimpleNamespace(nvmlInit=list, nvmlDeviceGetHandleByPciBusId=str, nvmlDeviceGetMemoryInfo=get_memory_info)
    monkeypatch.setattr(generator.benchmark.memory, "import_dependency", lambda _: nvml)
    assert generator.benchmark.memory.measure_peak_memory(wait_for_samples) == ("result", 3)
    assert set(samples) == {"0000:07:00.0"}


@pytest.mark.parametrize(
    ("capabilities", "requested", "expected"),
    [
        ([], None, "sm_75 sm_80 sm_90a compute_75 compute_80 compute_90"),
        ([90, 90], None, "sm_90a compute_90 compute_75"),
        ([86, 61], None, "sm_86 compute_86 compute_75"),
        ([121], None, "sm_120 compute_120 compute_75"),
        ([130], None, "compute_120 compute_75"),
        ([61], ["sm_80", "90a"], "sm_80 sm_90a compute_80 compute_90"),
    ],
)
def test_cuda_architectures(select_codes, capfd, capabilities, requested, expected):
    assert select_codes(capabilities, requested) == set(expected.split())
    assert ("cannot compile for sm_61" in capfd.readouterr().err) == (61 in capabilities and not requested)


def test_only_gemm_kernels_need_sm_90a(select_codes):
    assert select_codes([], ["sm_90"], OTHER_SOURCE) == {"sm_90", "compute_90"}


@pytest.mark.parametrize(
    ("capabilities", "requested", "cause"),
    [([61], None, "cannot compile for sm_61; .* pass --arch"), ([], ["sm_61"], "'61'; choose from sm_75, sm_80")],
)
def test_unsupported_cuda_architectures_are_an_error(select_codes, capabilities, requested, cause):
    with pytest.raises(UserError, match=cause):
        select_codes(capabilities, requested)


@pytest.fixture
def configure_cmake(tmp_path, monkeypatch):
    """Runs CMake on a generated backend, and returns the build directory."""
    if shutil.which("cmake") is None:
        pytest.skip("NOT RUN: install cmake")
    monkeypatch.delenv("CUDAARCHS", raising=False)

    def run_cmake(target_name, *options):
        files = Renderer().render_backend(load_targets(requested=[target_name])[0], load_ops(names=["Range"]))
        files = {f"backend/{path}": text for path, text in files.items()}
        files["CMakeLists.txt"] = "cmake_minimum_required(VERSION 3.6)\nproject(MNN CXX)\nadd_subdirectory(backend)\n"
        for path, text in files.items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_text(text)
        command = ["cmake", "-G", "Unix Makefiles", "-S", tmp_path, "-B", tmp_path / "build", *options]
        result = subprocess.run([*command, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"], capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return tmp_path / "build"

    return run_cmake


def test_cmake_cuda_architectures(configure_cmake, monkeypatch, tmp_path):
    if (program := find_sdk_program("nvcc")) is None:
        pytest.skip("NOT RUN: install nvcc")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("CUDACXX", program)

    def get_gemm_command(*options):
        commands = json.loads((configure_cmake("cuda", *options) / "compile_commands.json").read_text())
        assert all("-fno-strict-aliasing" in entry["command"] for entry in commands if "Register" not in entry["file"])
        return next(entry["command"] for entry in commands if entry["file"].endswith(GEMM_SOURCE))

    for _ in range(2):  # the default persists when CMake runs again
        assert set(re.findall(r"\bsm_\w+", get_gemm_command())) == {"sm_75", "sm_80", "sm_90", "sm_90a"}
    for value in ("80;90-real", "all", "all-major", "86"):
        assert ("code=sm_90a" in get_gemm_command(f"-DCMAKE_CUDA_ARCHITECTURES={value}")) == (value != "86")

    # CMake stores the GPUs that it detected in this file.
    (compiler_file,) = tmp_path.glob("build/CMakeFiles/*/CMakeCUDACompiler.cmake")
    for detected, option, expected in (
        ("90-real", "-DCMAKE_CUDA_ARCHITECTURES=native", "sm_90a"),  # beside -arch=native
        ("90-real", "-UCMAKE_CUDA_ARCHITECTURES", "compute_75 compute_90 sm_90 sm_90a"),
        ("86-real", "-UCMAKE_CUDA_ARCHITECTURES", "compute_75 compute_86 sm_86"),
        ("86-real;990-real", "-UCMAKE_CUDA_ARCHITECTURES", "compute_75 compute_80 compute_90 sm_75 sm_80 sm_90 sm_90a"),
    ):
        with compiler_file.open("a") as file:
            file.write(f'set(CMAKE_CUDA_ARCHITECTURES_NATIVE "{detected}")\n')
        codes = set(re.findall(r"\b(?:sm_\w+|compute_\d+\b)", get_gemm_command(option)))
        assert codes == set(expected.split())


@pytest.mark.parametrize(
    ("rejected", "detector", "expected"),
    [
        ("none", "exit 1", "gfx90a gfx942 gfx950 gfx1030 gfx1100 gfx1101 gfx1102 gfx1200 gfx1201"),
        ("gfx942|gfx950|gfx1[12]", "echo gfx000", "gfx90a gfx1030"),
        ("gfx950", r"printf '%s\n' gfx000 gfx942 gfx942 gfx950", "gfx942"),
    ],
)
def test_hip_architectures(bin_directory, configure_cmake, tmp_path, rejected, detector, expected):
    compiler = f'echo "$@" | grep -qE "arch=({rejected})" && exit 1\nfor last; do :; done\n[ $# = 1 ] || : > "$last"'
    write_script(bin_directory / "hipcc", compiler)
    write_script(bin_directory / "rocm_agent_enumerator", detector)
    (target,) = load_targets(requested=["hip"])
    toolset = create_sdk_toolset(target, target.sdk, None)
    build_directory = configure_cmake(
        "hip", f"-DMNN_HIP_INCLUDE={tmp_path}", "-DMNN_HIP_RUNTIME=m", f"-DCMAKE_PREFIX_PATH={tmp_path}"
    )
    rules = (build_directory / f"backend/CMakeFiles/{target.library}.dir/build.make").read_text()
    cmake_command = next(line for line in rules.splitlines() if "hipcc" in line and OTHER_SOURCE in line)
    for command in (" ".join(toolset.device.command), cmake_command):
        assert re.findall(r"--offload-arch=(\w+)", command) == expected.split()
        assert "-fno-strict-aliasing" in command
        assert {*DEVICE_FLAGS, *LIBRARY_FLAGS} <= set(command.split())


def test_an_sdk_compiler_that_rejects_every_architecture_is_an_error(bin_directory):
    write_script(bin_directory / "mcc", "echo broken installation; exit 1")
    (target,) = load_targets(requested=["musa"])
    with pytest.raises(UserError, match=r"(?s)cannot compile for mp_21, mp_22, mp_31.*broken installation"):
        create_sdk_toolset(target, target.sdk, None)


def test_a_missing_sdk_is_reported_in_one_line(cli, checkout, monkeypatch):
    monkeypatch.setenv("PATH", "")
    status, output = cli("build", "--target", "musa", "--mnn-root", checkout.root)
    assert status == 2
    assert re.fullmatch(r"error: mcc not found: install .* --on-nvidia\n", output)
