// What benchmarks measure against.

// One 16-byte load and store per thread: the fastest way we know to move bytes.
extern "C" __global__ void stream_copy(const uint4* source, uint4* target) {
    const size_t index = static_cast<size_t>(blockIdx.x) * blockDim.x + threadIdx.x;
    target[index] = source[index];
}

// Holds the stream while the host queues work, so that Python's launch rate is not what is timed.
extern "C" __global__ void hold(long long cycles) {
    for (const long long start = clock64(); clock64() - start < cycles;) {
    }
}
