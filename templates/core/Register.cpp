// Linked into MNN itself, so that loading MNN loads the backend's library and registers it.
extern "C" bool mnn_cuda_register();

namespace MNN {
namespace CUDA {

bool gRegistered = mnn_cuda_register();

}  // namespace CUDA
}  // namespace MNN
