// Keeps the results of planning and compiling, so that a resize to a recent shape repeats neither.
#pragma once

#include <unordered_map>
#include <utility>

#include "glue/CacheKey.hpp"

namespace MNN::CUDA::inline opgen {

template <typename Value>
class ResizeCache {
public:
    // An entry is evicted once this many resizes have added others without using it.
    static constexpr uint64_t kMaxAge = 8;

    // Returns null on a miss.
    Value* find(const CacheKey& key) {
        const auto entry = mEntries.find(key.bytes());
        if (entry == mEntries.end()) {
            return nullptr;
        }
        entry->second.lastUse = mGeneration;
        return &entry->second.value;
    }

    Value& insert(const CacheKey& key, Value value) {
        mHasNewEntries = true;
        return mEntries.insert_or_assign(key.bytes(), Entry{std::move(value), mGeneration}).first->second.value;
    }

    // Returns whether an entry has been added since the previous call.
    bool endResize() {
        if (!std::exchange(mHasNewEntries, false)) {
            return false;
        }
        for (auto entry = mEntries.begin(); entry != mEntries.end();) {
            entry = mGeneration - entry->second.lastUse >= kMaxAge ? mEntries.erase(entry) : std::next(entry);
        }
        ++mGeneration;
        return true;
    }

    void clear() {
        mEntries.clear();
    }

private:
    struct Entry {
        Value value;
        uint64_t lastUse;
    };

    std::unordered_map<std::string, Entry> mEntries;
    uint64_t mGeneration = 0;
    bool mHasNewEntries = false;
};

}  // namespace MNN::CUDA::inline opgen
