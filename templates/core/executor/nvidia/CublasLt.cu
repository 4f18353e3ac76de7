// Runs large, plain GEMMs through cuBLASLt. That is optional twice: its header must exist at compile time, and the
// library is loaded only when a GEMM first qualifies.
#include "core/passes/Lower.hpp"

#if OPGEN_CUBLASLT
#include <MNN/MNNDefine.h>
#include <cuda_runtime.h>

#include <mutex>

#include "glue/DebugOptions.hpp"
#include "tables/Activations.hpp"

// The host emulator, which defines OPGEN_LAUNCH, cannot run the library.
#if __has_include(<cublasLt.h>) && __has_include(<dlfcn.h>) && !defined(OPGEN_LAUNCH)
#define OPGEN_HAS_CUBLASLT_HEADER
#include <cublasLt.h>
#include <dlfcn.h>
#endif

namespace MNN::CUDA::inline opgen {
namespace {

// Multiply-adds from which the library is worth loading. On an H100 in fp16, it was 1.2 to 1.4 times as fast
// as our kernels on BERT's GEMMs with M = 4096, and 0.8 to 1.2 times with M = 128.
constexpr int64_t kMinWork = int64_t{1} << 31;

bool isLargeEnough(const GemmKernelParams& params) {
    return int64_t{params.m} * params.n * params.channels >= kMinWork;
}

}  // namespace

#ifdef OPGEN_HAS_CUBLASLT_HEADER
namespace {

// Prefixes of the library's path, in search order. The empty one selects the dynamic loader's own search.
std::vector<std::string>& getSearchPrefixes() {
    static std::vector<std::string> prefixes = {""};
    return prefixes;
}

void* openLibrary() {
    const std::string name = "libcublasLt.so." + std::to_string(CUBLAS_VER_MAJOR);
    std::string errors;
    for (const std::string& prefix : getSearchPrefixes()) {
        if (void* file = dlopen((prefix + name).c_str(), RTLD_NOW | RTLD_LOCAL)) {
            if (isTracing()) {
                MNN_PRINT("[opgen] cuBLASLt: loaded %s%s\n", prefix.c_str(), name.c_str());
            }
            return file;
        }
        errors += std::string(errors.empty() ? "" : "; ") + dlerror();
    }
    if (isTracing()) {
        MNN_PRINT("[opgen] cuBLASLt: not used: %s\n", errors.c_str());
    }
    return nullptr;
}

struct CublasLt {
    void* file = openLibrary();
    bool isComplete = file != nullptr;

    template <typename Function>
    Function findSymbol(const char* name) {
        void* symbol = isComplete ? dlsym(file, name) : nullptr;
        if (isComplete && symbol == nullptr && isTracing()) {
            MNN_PRINT("[opgen] cuBLASLt: not used: the library has no symbol %s\n", name);
        }
        isComplete = symbol != nullptr;
        return reinterpret_cast<Function>(symbol);
    }

#define OPGEN_IMPORT(name) decltype(&cublasLt##name) name = findSymbol<decltype(&cublasLt##name)>("cublasLt" #name)
    OPGEN_IMPORT(Create);
    OPGEN_IMPORT(GetStatusString);
    OPGEN_IMPORT(Matmul);
    OPGEN_IMPORT(MatmulAlgoGetHeuristic);
    OPGEN_IMPORT(MatmulDescInit_internal);
    OPGEN_IMPORT(MatmulDescSetAttribute);
    OPGEN_IMPORT(MatmulPreferenceInit_internal);
    OPGEN_IMPORT(MatmulPreferenceSetAttribute);
    OPGEN_IMPORT(MatrixLayoutInit_internal);
#undef OPGEN_IMPORT

    static const CublasLt& get() {
        static const CublasLt library;
        return library;
    }

    // For the current device, or null. Handles last as long as the process.
    cublasLtHandle_t getHandle() const {
        static std::mutex mutex;
        static auto& handles = *new std::map<int, cublasLtHandle_t>;
        int device = 0;
        if (!isComplete || cudaGetDevice(&device) != cudaSuccess) {
            return nullptr;
        }
        const std::lock_guard<std::mutex> lock(mutex);
        const auto [entry, isNew] = handles.try_emplace(device, nullptr);
        if (isNew && Create(&entry->second) != CUBLAS_STATUS_SUCCESS) {
            entry->second = nullptr;
            if (isTracing()) {
                MNN_PRINT("[opgen] cuBLASLt: not used: cublasLtCreate failed on device %d\n", device);
            }
        }
        return entry->second;
    }
};

// The library's matrices are column-major, so it computes the transpose: weights' x inputs.
struct CublasLtCall {
    const void* input;
    const void* weights;
    const void* bias;
    const void* residual;
    void* output;
    cublasLtHandle_t handle;
    cublasLtMatmulAlgo_t algorithm;
    cublasLtMatmulDescOpaque_t operation;
    cublasLtMatrixLayoutOpaque_t weightLayout;
    cublasLtMatrixLayoutOpaque_t inputLayout;
    cublasLtMatrixLayoutOpaque_t outputLayout;
};

const char* launchMatmul(const void* bytes, unsigned, unsigned, void* stream) {
    const CublasLt& library = CublasLt::get();
    CublasLtCall params;
    std::memcpy(&params, bytes, sizeof(params));
    library.MatmulDescSetAttribute(&params.operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &params.bias,
                                   sizeof(params.bias));
    const float alpha = 1;
    const float beta = params.residual != nullptr ? 1 : 0;
    const cublasStatus_t status = library.Matmul(
        params.handle, &params.operation, &alpha, params.weights, &params.weightLayout, params.input,
        &params.inputLayout, &beta, params.residual != nullptr ? params.residual : params.output, &params.outputLayout,
        params.output, &params.outputLayout, &params.algorithm, nullptr, 0, static_cast<cudaStream_t>(stream));
    return status == CUBLAS_STATUS_SUCCESS ? nullptr : library.GetStatusString(status);
}

constexpr KernelEntry kEntry = {"cublaslt_gemm", sizeof(CublasLtCall), launchMatmul};

// Whether the rows are those of one matrix, and the epilogue is one that the library has.
bool isPlain(const Gemm& gemm, const DeviceLimits& device) {
    const GemmKernelParams& params = gemm.params;
    const bool hasNoOffset =
        (params.inputs.offset | params.weights.offset | params.biases.offset | params.outputs.offset) == 0;
    const bool isRelu = params.epilogue.low == 0 && params.epilogue.high == INFINITY;
    // The library applies GELU after the residual, and approximates it too coarsely for fp32.
    const bool hasGelu = params.epilogue.activation == kTanhGeluActivation && gemm.residual == kNoBuffer &&
                         !params.epilogue.clamps && usesTensorCores(gemm, device);
    return !gemm.isDepthwise && !gemm.fusion && params.epilogue.residualPitchExcess == 0 && gemm.targets.size() == 1 &&
           params.batches.value == 1 && gemm.inputIndices == kNoBuffer && gemm.weightIndices == kNoBuffer &&
           !params.isOutputScattered && isPointwise(params.z) && isPointwise(params.y) && isPointwise(params.x) &&
           hasNoOffset && params.isOutputAligned && params.padding == 0 &&
           params.channels * getElementSize(gemm.dtype) % kVectorBytes == 0 &&
           (params.epilogue.activation == 0 || hasGelu) && (!params.epilogue.clamps || isRelu);
}

bool supportsGemm(const Gemm& gemm, const DeviceLimits& device) {
    return isPlain(gemm, device) && gemm.partials == kNoBuffer && isLargeEnough(gemm.params) &&
           CublasLt::get().getHandle() != nullptr;
}

std::optional<Launch> planLaunch(const Gemm& gemm, const DeviceLimits& device) {
    const CublasLt& library = CublasLt::get();
    const GemmKernelParams& params = gemm.params;
    CublasLtCall call{};
    call.handle = library.getHandle();
    const cudaDataType type = gemm.dtype == DataType::Float32   ? CUDA_R_32F
                              : gemm.dtype == DataType::Float16 ? CUDA_R_16F
                                                                : CUDA_R_16BF;
    const cublasComputeType_t compute =
        type == CUDA_R_32F && usesTensorCores(gemm, device) ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    const int32_t transposed = CUBLAS_OP_T;
    const uint32_t flags = (gemm.targets[0].bias != kNoBuffer ? CUBLASLT_EPILOGUE_BIAS : 0) |
                           (params.epilogue.clamps ? CUBLASLT_EPILOGUE_RELU : 0) |
                           (params.epilogue.activation != 0 ? CUBLASLT_EPILOGUE_GELU : 0);
    const uint32_t epilogue = flags != 0 ? flags : uint32_t{CUBLASLT_EPILOGUE_DEFAULT};
    const uint32_t alignment = kVectorBytes;
    const uint32_t reductionScheme = CUBLASLT_REDUCTION_SCHEME_NONE;  // the other schemes round partial sums, or race
    cublasLtMatmulPreferenceOpaque_t preference;
    int failures = library.MatmulDescInit_internal(&call.operation, sizeof(call.operation), compute, CUDA_R_32F);
    failures |=
        library.MatmulDescSetAttribute(&call.operation, CUBLASLT_MATMUL_DESC_TRANSA, &transposed, sizeof(transposed));
    failures |=
        library.MatmulDescSetAttribute(&call.operation, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, sizeof(epilogue));
    const auto initLayout = [&](cublasLtMatrixLayoutOpaque_t& layout, uint64_t rows, uint64_t columns, int64_t pitch) {
        failures |= library.MatrixLayoutInit_internal(&layout, sizeof(layout), type, rows, columns, pitch);
    };
    initLayout(call.weightLayout, params.channels, params.n, params.weightRowPitch);
    initLayout(call.inputLayout, params.channels, params.m, params.x.inputPitch);
    initLayout(call.outputLayout, params.n, params.m, params.x.outputPitch);
    failures |= library.MatmulPreferenceInit_internal(&preference, sizeof(preference));
    failures |= library.MatmulPreferenceSetAttribute(&preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                                                     &reductionScheme, sizeof(reductionScheme));
    for (const auto attribute :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
        failures |= library.MatmulPreferenceSetAttribute(&preference, attribute, &alignment, sizeof(alignment));
    }
    cublasLtMatmulHeuristicResult_t result{};
    int resultCount = 0;
    failures |=
        library.MatmulAlgoGetHeuristic(call.handle, &call.operation, &call.weightLayout, &call.inputLayout,
                                       &call.outputLayout, &call.outputLayout, &preference, 1, &result, &resultCount);
    call.algorithm = result.algo;
    if (failures != 0 || resultCount == 0) {
        return std::nullopt;
    }
    const Gemm::Target& target = gemm.targets[0];
    Plan plan;
    plan.addLaunch(
        kEntry.name, 0, call,
        {Pointer{&call.input, gemm.input}, Pointer{&call.weights, target.weights}, Pointer{&call.bias, target.bias},
         Pointer{&call.residual, gemm.residual}, Pointer{&call.output, target.output}});
    plan.launches()[0].entry = &kEntry;
    return plan.launches()[0];
}

}  // namespace

// `generator.load` calls this for the directories of pip's and conda's libraries, before it registers the backend.
extern "C" __attribute__((visibility("default"))) void mnn_cuda_add_library_directory(const char* directory) {
    getSearchPrefixes().push_back(std::string(directory) + "/");
}

#else

static bool supportsGemm(const Gemm& gemm, const DeviceLimits&) {
    if (isLargeEnough(gemm.params) && isTracing()) {
        static std::once_flag reported;
        std::call_once(reported, [] { MNN_PRINT("[opgen] cuBLASLt: not used: built without cublasLt.h\n"); });
    }
    return false;
}

constexpr decltype(GemmLibrary::planLaunch) planLaunch = nullptr;

#endif

const GemmLibrary* getGemmLibrary() {
    static constexpr GemmLibrary kLibrary = {supportsGemm, planLaunch};
    return &kLibrary;
}

}  // namespace MNN::CUDA::inline opgen
#endif
