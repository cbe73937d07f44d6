// params.txt, and the values that it then takes.

#include <array>
#include <cmath>

#include "common/formats/parameter_file.h"
#include "tests/formats/job_promises.h"
#include "tests/fuzz/fuzz_target.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using npud::formats::RequireClearRefusal;
  const auto file = npud::formats::ParameterFile::Parse(
      {reinterpret_cast<const char*>(data), size},
      size % 2 == 0 ? "" : "main:sequence");
  if (!file.ok()) {
    RequireClearRefusal(file.status());
    return 0;
  }
  std::array<uint32_t, 8> words = {};
  if (!file->CheckSize(words.size()).ok()) return 0;
  for (const auto& parameter : file->parameters()) {
    for (const double number :
         {0.5, -1.0, 1e99, double{NAN}, 4294967295., 3.}) {
      const auto before = words;
      const absl::Status set = file->Set(parameter.name, number, false, words);
      npud::Require(set.ok() || words == before, "a refusal writes nothing");
      if (!set.ok()) RequireClearRefusal(set);
      file->CheckTogether(words).IgnoreError();
    }
  }
  return 0;
}
