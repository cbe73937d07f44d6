// A process's memory, as the NPU reaches it.

#ifndef NPUD_TOOLS_NPUSIM_ARRAY_MEMORY_H_
#define NPUD_TOOLS_NPUSIM_ARRAY_MEMORY_H_

#include <cstdint>
#include <memory>
#include <string_view>

namespace npud::sim {

inline constexpr uint64_t kPageSize = 4096;
// What the device calls the start of a process's heap.
inline constexpr uint64_t kHeapAddress = 0x400'0000;

// The bytes from one address to the end of the buffer that holds it. Empty if
// no buffer is known there, and the address is then reached page by page.
struct Window {
  uint64_t address = 0;
  std::shared_ptr<const void> owner;
  char* data = nullptr;
  uint64_t size = 0;
  // The process's own pages, which it can unmap at any time.
  bool user_pointer = false;
};

class Memory {
 public:
  // At most `most` bytes of the heap, from which alone firmware fetches
  // instructions and PDIs. Empty for any other address.
  virtual std::string_view Heap(uint64_t address, uint64_t most) const = 0;
  // The same for a PDI, whose length no command states.
  virtual std::string_view Pdi(uint64_t address) const = 0;

  virtual Window Resolve(uint64_t address) const = 0;

 protected:
  ~Memory() = default;
};

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_ARRAY_MEMORY_H_
