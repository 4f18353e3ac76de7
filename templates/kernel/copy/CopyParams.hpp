// Parameters of the strided-copy kernels. Offsets and strides are in words, the unit of a kernel's accesses. They are
// unsigned and wrap, so a negative stride is stored as its two's complement.
#pragma once

#include "kernel/Launch.hpp"

namespace MNN::CUDA::inline opgen {

struct CopyAxis {
    FastDivmod size;
    uint32_t sourceStride;
    uint32_t targetStride;
};

struct CopyBuffers {
    const void* source;  // null to write zeros
    void* target;
    uint32_t sourceOffset;
    uint32_t targetOffset;
};

// On an H100, one vector per thread was 1% faster than two and 2% faster than four.
template <size_t WordBytes>
constexpr int kDirectWordsPerThread = WordBytes == kVectorBytes ? 1 : 4;

struct CopyDescriptor {
    CopyBuffers buffers;
    uint32_t itemCount;  // words for the direct kernel, vectors for the rows kernel
    uint32_t itemsPerBlock;
    int firstAxis;
    int rank;
};

// Coordinates in [validBegin, validBegin + validCount) are read from the source; the others are zero-filled. On the
// innermost axis, `size` is in vectors and all other members are in words.
struct RowCopyAxis : CopyAxis {
    uint32_t validBegin;
    uint32_t validCount;
};

struct RowCopyDescriptor : CopyDescriptor {
    uint32_t rowLength;
    uint32_t sourceWordCount;  // of the entire source buffer
};

// Several copies in one launch. Blocks are assigned to the copies round-robin, so that copies which interleave in the
// target write each cache line at about the same time and their writes merge in the cache.
template <typename Descriptor, int MaxCopies, typename Axis, int MaxAxes>
struct CopyBatch {
    static constexpr int kMaxCopies = MaxCopies;
    static constexpr int kMaxAxes = MaxAxes;

    FastDivmod copyCount;
    Descriptor copies[MaxCopies];
    Axis axes[MaxAxes];  // of all copies, each innermost first
};

using SingleCopyParams = CopyBatch<CopyDescriptor, 1, CopyAxis, kMaxRank>;
using BatchedCopyParams = CopyBatch<CopyDescriptor, 32, CopyAxis, 96>;
using RowCopyParams = CopyBatch<RowCopyDescriptor, 24, RowCopyAxis, 72>;

// An item of the columns kernel is one column of a tile, in this many rows that are `rowGroups` apart.
template <int WordBytes>
constexpr int kColumnSteps = WordBytes == 4 ? 8 : 16;

constexpr int kMaxColumnItems = 3 * kBlockSize;  // per tile

// Writes some columns of every row. Its axes enumerate those columns, and its target offsets are within a row.
struct ColumnCopyDescriptor {
    CopyBuffers buffers;
    uint32_t rowStride;  // in the source
    uint32_t firstItem;  // within a tile; the items of all copies are consecutive
    int firstAxis;
    int rank;
};

// Copies that together write a dense matrix. A block writes one tile, which is a range of whole rows.
struct ColumnCopyParams : CopyBatch<ColumnCopyDescriptor, 32, CopyAxis, 64> {
    uint32_t rowCount;
    uint32_t rowLength;
    uint32_t rowGroups;
};

static_assert(sizeof(BatchedCopyParams) <= 3840 && sizeof(RowCopyParams) <= 3840 && sizeof(ColumnCopyParams) <= 3840,
              "kernel arguments, hidden ones included, are limited to 4 KiB");

// Side length of the square micro-tile that one thread transposes in registers.
template <int WordBytes>
constexpr int kSquareSide = WordBytes == 4 ? 4 : 8;

// x is contiguous in the source and y in the target. `width` and `height` are in squares.
struct SquareParams {
    CopyBuffers buffers;
    uint32_t threadCount;
    uint32_t width;
    uint32_t height;
    uint32_t sourcePitch;                       // stride of y
    uint32_t targetPitch;                       // stride of x
    FastDivmod innerY, innerX, outerY, outerX;  // decompose the thread index within a plane
    int rank;
    CopyAxis axes[kMaxRank];
};

constexpr int kMaxTileSteps = 32;

// Words per thread, and words of shared memory including padding. On an H100, tiles of half or twice this size were up
// to 10% slower, depending on the shape.
constexpr int getMaxTileSteps(int wordBytes) {
    return wordBytes <= 2 ? kMaxTileSteps : 64 / wordBytes;
}

constexpr int getTileCapacity(int wordBytes) {
    return getMaxTileSteps(wordBytes) * kBlockSize * 5 / 4;
}

// An axis within a tile. Shared-memory strides and offsets are in bytes.
struct TileLocalAxis {
    FastDivmod size;
    uint32_t globalStride;
    uint32_t sharedStride;
};

// The thread index selects a base offset, to which every thread adds the same offset per step. Loads need no bounds
// check: a step or tile that would cross an edge is shifted back inside, and rewrites some identical values.
struct TileLoadPattern {
    uint32_t activeThreads;
    int rank;
    TileLocalAxis axes[8];  // 256 threads cover at most eight axes
    int stepCount;          // later entries of the two arrays are zero
    uint32_t globalOffsets[kMaxTileSteps];
    uint32_t sharedOffsets[kMaxTileSteps];
};

// A tile is stored as runs of words that are contiguous, and equally aligned, in the target and in shared memory.
struct TileStorePattern {
    uint32_t runCount;
    uint32_t runLength;
    FastDivmod vectorsPerRun;  // upper bound on full vectors, at least 1
    bool isUnaligned;          // some runs begin or end inside a vector
    int rank;
    TileLocalAxis axes[kMaxRank];
};

struct TileGridAxis {
    CopyAxis tiles;  // the tile count, with the strides of one word
    uint32_t extent;
    uint32_t lastStart;
};

struct TileParams {
    CopyBuffers buffers;
    bool needsZeroFill;  // the store pattern covers words that the load pattern does not
    int rank;
    TileGridAxis axes[kMaxRank];
    TileLoadPattern load;
    TileStorePattern store;
};

struct SumParams {
    CopyBuffers buffers;
    uint32_t outputCount;
    uint32_t reductionSize;
    uint32_t threadsPerOutput;  // 1, 32 or kBlockSize
    int keptRank;
    int reducedRank;
    CopyAxis keptAxes[kMaxRank];
    CopyAxis reducedAxes[kMaxRank];
};

const KernelEntry* getCopyKernels();

}  // namespace MNN::CUDA::inline opgen
