"""The compiler flags of a backend. The runners, the plug-in build and the generated CMakeLists.txt all read these."""

from collections.abc import Iterable

from generator.families.contraction import FUSED_GEMM_UNIT, ContractionFamily

CXX_STANDARD = 17
DEVICE_FLAGS = (f"-std=c++{CXX_STANDARD}", "-O3")
SHARED_OBJECT_FLAGS = ("-fPIC", "-fvisibility=hidden")
ALIASING_FLAG = "-fno-strict-aliasing"  # kernels access elements through integer words
LANGUAGE_FLAGS = ("-fno-rtti", ALIASING_FLAG)
LIBRARY_FLAGS = (*SHARED_OBJECT_FLAGS, *LANGUAGE_FLAGS)

# Sources without device code also end in .cu, because MNN's stock CUDA build compiles .cpp files as C++11.
CXX_FLAGS = (f"-std=c++{CXX_STANDARD}", *SHARED_OBJECT_FLAGS, "-c", "-x", "c++")

CPU_AGENT = "gfx000"  # the architecture under which rocm_agent_enumerator lists the CPU

# Only sm_90a code has wgmma. It costs an extra front-end pass beside the PTX, so a backend uses it for GEMM alone.
WGMMA_ARCHITECTURE = "90"
GEMM_SOURCES = (ContractionFamily.shared_unit.source, FUSED_GEMM_UNIT.source)


def get_gencode_flag(architecture: str, code_prefix: str = "sm") -> str:
    """nvcc's flag for an `architecture` such as "86". `code_prefix` is "sm" for machine code, or "compute" for PTX."""
    return f"-gencode=arch=compute_{architecture},code={code_prefix}_{architecture}"


def enable_wgmma(flags: Iterable[str]) -> tuple[str, ...]:
    replacements = {get_gencode_flag(WGMMA_ARCHITECTURE): get_gencode_flag(f"{WGMMA_ARCHITECTURE}a")}
    return tuple(replacements.get(flag, flag) for flag in flags)
