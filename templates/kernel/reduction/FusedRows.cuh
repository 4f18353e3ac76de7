// Runs a sequence of maps, reductions and normalisations on rows that stay in registers, in fp32.
#pragma once

#include "kernel/reduction/Primitives.cuh"

namespace MNN::CUDA::inline opgen {

// A thread's packs of a row, which are one group size apart. Unless HasPrograms, every view is aligned.
template <bool HasPrograms>
class RowRegisters {
public:
    OPGEN_DEVICE explicit RowRegisters(const FusedRowsParams& params)
        : mParams(params),
          mRow(blockIdx.x * (kBlockSize >> params.groupBits) + (threadIdx.x >> params.groupBits)),
          mFirstColumn((threadIdx.x & ((1u << params.groupBits) - 1)) * kProgramLanes),
          mLength(mRow < params.rowCount ? params.length : 0) {}

    OPGEN_DEVICE void execute(const RowInstruction& instruction, const ElementwiseProgram* programs) {
        using Opcode = RowInstruction::Opcode;
        const Opcode opcode = instruction.opcode;
        if (opcode == Opcode::Load || opcode == Opcode::LoadSum) {
            load(instruction.operand, opcode == Opcode::LoadSum);
        } else if (opcode == Opcode::Store) {
            store(mParams.views[instruction.operand]);
        } else if (opcode == Opcode::Normalise || opcode == Opcode::NormaliseRounded ||
                   opcode == Opcode::NormaliseUncentred) {
            if (opcode == Opcode::NormaliseRounded) {
                setPacks([&](int k, int lane) { return widen(narrow<__half>(mValues[k][lane])); });
            }
            visitNormaliseRule(instruction.rule,
                               [&](auto rule) { normalise(rule, instruction, opcode != Opcode::NormaliseUncentred); });
            applyAffine(instruction);
        } else if constexpr (HasPrograms) {
            evaluate(instruction, programs, opcode == Opcode::Reduce);
        }
    }

private:
    static constexpr int kPacks = HasPrograms ? kProgramRowPacks : kPlainRowPacks;

    OPGEN_DEVICE uint32_t getColumn(int k) const {
        return mFirstColumn + (k * kProgramLanes << mParams.groupBits);
    }

    OPGEN_DEVICE bool isValid(int k, int lane) const {
        return !HasPrograms || lane < static_cast<int>(mLength - getColumn(k));
    }

    template <typename Visit>
    OPGEN_DEVICE void forEachPack(Visit visit) const {
#pragma unroll
        for (int k = 0; k < kPacks; ++k) {
            if (getColumn(k) < mLength) {
                visit(k);
            }
        }
    }

    // Calls visit(k, lane), in the padding of the last pack too.
    template <typename Visit>
    OPGEN_DEVICE void forEachElement(Visit visit) const {
        forEachPack([&](int k) {
#pragma unroll
            for (int lane = 0; lane < kProgramLanes; ++lane) {
                visit(k, lane);
            }
        });
    }

    template <typename T>
    OPGEN_DEVICE T* getRow(const RowView& view) const {
        uint32_t offset = view.offset;
        uint32_t index = mRow;
#pragma unroll 1
        for (uint32_t axis = 0; axis < view.rank; ++axis) {
            offset += divmod(index, view.axes[axis].size) * view.axes[axis].stride;
        }
        return static_cast<T*>(view.data) + offset;
    }

    template <typename T>
    OPGEN_DEVICE void loadPacks(const T* row, bool isAligned, Pack<T, kProgramLanes> (&packs)[kPacks]) const {
        if (!HasPrograms || isAligned) {
            forEachPack([&](int k) { packs[k] = Pack<T, kProgramLanes>::load(row + getColumn(k)); });
        } else {
            forEachElement([&](int k, int lane) {
                if (isValid(k, lane)) {
                    packs[k][lane] = (row + getColumn(k))[lane];
                }
            });
        }
    }

    // Issues all loads before the first use.
    OPGEN_DEVICE void load(uint32_t viewIndex, bool isSum) {
        const RowView& view = mParams.views[viewIndex];
        visitStorageType(view.type, [&](auto element) {
            using T = decltype(element);
            Pack<T, kProgramLanes> packs[kPacks] = {};
            loadPacks(getRow<T>(view), view.isAligned, packs);
            if (isSum) {
                const RowView& next = mParams.views[viewIndex + 1];
                Pack<T, kProgramLanes> addends[kPacks] = {};
                loadPacks(getRow<T>(next), true, addends);
                setPacks([&](int k, int lane) { return widen(packs[k][lane]) + widen(addends[k][lane]); });
            } else {
                setPacks([&](int k, int lane) { return widen(packs[k][lane]); });
            }
        });
    }

    // Writes every register, which ends the live range of its previous value.
    template <typename GetValue>
    OPGEN_DEVICE void setPacks(GetValue getValue) {
#pragma unroll
        for (int index = 0; index < kPacks * kProgramLanes; ++index) {
            mValues[index / kProgramLanes][index % kProgramLanes] =
                getValue(index / kProgramLanes, index % kProgramLanes);
        }
    }

    // Rounds the registers too, so that later instructions use the values that other kernels will read.
    OPGEN_DEVICE void store(const RowView& view) {
        visitStorageType(view.type, [&](auto element) {
            using T = decltype(element);
            T* const row = getRow<T>(view);
            Pack<T, kProgramLanes> packs[kPacks];
#pragma unroll
            for (int k = 0; k < kPacks; ++k) {
                packs[k] = narrowed<T>(mValues[k]);
                mValues[k] = widened(packs[k]);
            }
            if (!HasPrograms || view.isAligned) {
                forEachPack([&](int k) { packs[k].store(row + getColumn(k)); });
                return;
            }
            forEachElement([&](int k, int lane) {
                if (isValid(k, lane)) {
                    (row + getColumn(k))[lane] = packs[k][lane];
                }
            });
        });
    }

    template <typename Rule>
    OPGEN_DEVICE void normalise(Rule, const RowInstruction& instruction, bool isCentred) {
        const auto length = static_cast<float>(mParams.length);
        float centre = 0;
        if (isCentred) {
            float reduced = Rule::start();
            forEachElement([&](int k, int lane) {
                reduced = isValid(k, lane) ? Rule::combine(reduced, mValues[k][lane]) : reduced;
            });
            centre = Rule::centre(groupAllReduce(reduced, mParams.groupBits, 0, RuleCombiner<true>{instruction.rule}),
                                  length);
        }
        float total = 0;
        forEachElement([&](int k, int lane) {
            mValues[k][lane] = Rule::deviation(mValues[k][lane], centre);
            total += isValid(k, lane) ? Rule::measure(mValues[k][lane]) : 0.0f;
        });
        const float scale =
            Rule::scale(groupAllReduce(total, mParams.groupBits, 0, Plus()), length, instruction.epsilon);
        forEachElement([&](int k, int lane) { mValues[k][lane] *= scale; });
    }

    OPGEN_DEVICE void applyAffine(const RowInstruction& instruction) {
        if (instruction.gain == nullptr) {
            return;
        }
        forEachPack([&](int k) {
            const FloatPack gains = FloatPack::load(instruction.gain + getColumn(k));
            const FloatPack biases = FloatPack::load(instruction.bias + getColumn(k));
#pragma unroll
            for (int lane = 0; lane < kProgramLanes; ++lane) {
                mValues[k][lane] = fmaf(mValues[k][lane], gains[lane], biases[lane]);
            }
        });
    }

    // The loop has the only copy of the interpreter, and rotates the packs, since registers have no dynamic index.
    OPGEN_DEVICE void evaluate(const RowInstruction& instruction, const ElementwiseProgram* programs, bool reduces) {
        const uint32_t rowStart = mRow * ((mLength + kProgramLanes - 1) / kProgramLanes * kProgramLanes);
        float state = 0;
        visitReduceRule(instruction.rule, [&](auto rule) { state = rule.start(); });
#pragma unroll 1
        for (int k = 0; k < kPacks; ++k) {
            FloatPack values = mValues[0];
            const bool hasPack = getColumn(k) < mLength;
            if (hasPack && instruction.operand != RowInstruction::kNoProgram) {
                runProgram<true>(programs[instruction.operand], rowStart + getColumn(k), values);
            }
            if (hasPack && reduces) {
                visitReduceRule(instruction.rule, [&](auto rule) {
#pragma unroll
                    for (int lane = 0; lane < kProgramLanes; ++lane) {
                        state = isValid(k, lane) ? rule.combine(state, rule.element(values[lane])) : state;
                    }
                });
                values = mValues[0];
            }
            shiftPacks(mValues, values);
        }
        if (reduces) {
            storeReduction(instruction, state);
        }
    }

    // Later programs load the result as a broadcast input.
    OPGEN_DEVICE void storeReduction(const RowInstruction& instruction, float state) const {
        state = groupAllReduce(state, mParams.groupBits, 0, RuleCombiner<false>{instruction.rule});
        if (mFirstColumn == 0 && mLength > 0) {
            visitReduceRule(instruction.rule, [&](auto rule) { state = rule.finish(state, mLength); });
            storeElement(instruction.results, instruction.resultType, mRow, state);
        }
        __syncthreads();
    }

    const FusedRowsParams& mParams;
    const uint32_t mRow;
    const uint32_t mFirstColumn;
    const uint32_t mLength;  // 0 past the last row
    FloatPack mValues[kPacks] = {};
};

template <bool HasPrograms>
OPGEN_DEVICE void runRowInstructions(const FusedRowsParams& params, const ElementwiseProgram* programs) {
    RowRegisters<HasPrograms> registers(params);
#pragma unroll 1
    for (uint32_t counter = 0; counter < params.instructionCount; ++counter) {
        registers.execute(params.instructions[counter], programs);
    }
}

}  // namespace MNN::CUDA::inline opgen
