// Writes xclbins and ELFs for tests, sound or with any one part replaced.

#ifndef NPUD_COMMON_FORMATS_TESTING_CONTAINERS_H_
#define NPUD_COMMON_FORMATS_TESTING_CONTAINERS_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace npud::formats {

struct KernelSpec {
  std::string name = "MLIR_AIE";
  // A pointer's name begins with '*', and ends in '!' if it has no bank.
  std::vector<std::string> arguments = {"opcode", "*instr", "ninstr", "*bo0",
                                        "*bo1",   "*bo2",   "*bo3",   "*bo4"};
  std::vector<std::string> instances = {"MLIRAIE"};
  bool npu = true;
};

struct XclbinBuilder {
  enum Kind : uint8_t {
    kXml = 2,
    kBanks = 6,
    kConnections = 7,
    kUnits = 8,
    kGroupConnections = 27,
    kPartition = 32,
  };
  // Where things lie in the partition section.
  static constexpr size_t kPdiAt = 184;
  static constexpr size_t kGroupAt = 280;
  static constexpr size_t kKernelIdAt = 376;

  explicit XclbinBuilder(const std::vector<KernelSpec>& kernels = {{}},
                         uint32_t columns = 1, uint8_t first_program_byte = 0);

  std::string Build() const;

  std::map<uint32_t, std::string> sections;
};

struct ElfBuilder {
  struct Section {
    std::string name;
    uint32_t type = 1;
    std::string data;
    uint32_t link = 0;
    uint32_t info = 0;
  };

  // An instruction ELF, with no code yet.
  ElfBuilder();

  // Each returns the new section's index.
  uint32_t Add(Section section);
  uint32_t AddCode(const std::string& stream);

  void Relocate(uint32_t section, const std::string& symbol, uint32_t offset,
                uint32_t addend = 0, uint32_t type = 5);
  void MakeFull(uint32_t columns);
  void AddKernel(const std::string& mangled, const std::string& instance,
                 uint32_t code);

  Section& Named(const std::string& name);
  std::string Build() const;

  uint8_t abi = 69;
  uint8_t abi_version = 2;
  std::vector<Section> sections;
};

// Both hold SampleTransaction. The full one is 4 columns wide, and its kernel
// is main:sequence, with three buffers.
ElfBuilder SampleInstructionElf();
ElfBuilder SampleFullElf();

// One small file of every form, by file name.
std::map<std::string, std::string> SampleFiles();

}  // namespace npud::formats

#endif  // NPUD_COMMON_FORMATS_TESTING_CONTAINERS_H_
