#ifndef NPUD_COMMON_BASE_GENERATION_H_
#define NPUD_COMMON_BASE_GENERATION_H_

namespace npud {

// An NPU generation as mlir-aie names it: npu1 is Phoenix and Hawk Point, and
// npu2 is every part that the driver calls npu4, npu5 or npu6.
enum class Generation { kNpu1, kNpu2 };

constexpr const char* GenerationName(Generation generation) {
  return generation == Generation::kNpu1 ? "npu1" : "npu2";
}

}  // namespace npud

#endif  // NPUD_COMMON_BASE_GENERATION_H_
