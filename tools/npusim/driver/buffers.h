// The buffer objects of one open file. Functions that return `int` return an
// errno or 0. All need the driver lock, as does dropping a Buffer.

#ifndef NPUD_TOOLS_NPUSIM_DRIVER_BUFFERS_H_
#define NPUD_TOOLS_NPUSIM_DRIVER_BUFFERS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "common/amdxdna/abi.h"
#include "tools/npusim/array/memory.h"
#include "tools/npusim/model/settings.h"

namespace npud::sim {

// It lasts while a handle, a context or a job refers to it.
struct Buffer {
  Buffer() = default;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() {
    if (release) release();
  }

  uint32_t type = 0;  // An amdxdna::BoType.
  uint64_t size = 0;  // As requested, so that a small overrun is seen too.
  // The driver's view of the bytes. It outlasts the process's own mapping,
  // unless `user_pointer` says that the two are the same.
  char* data = nullptr;
  bool user_pointer = false;
  uint64_t address = 0;  // What the device calls it; 0 until it is mapped.
  uint64_t serial = 0;   // Larger for one that got its address later.
  uint64_t locked = 0;   // Bytes charged to the memlock limit.
  // If memory is not coherent: what the device sees, and what the host saw
  // after the last sync.
  std::vector<char> device_copy, synced_copy;
  std::function<void()> release;
};

// Whether the process's memlock limit has room for this much more.
bool MayLock(const Settings& settings, uint64_t bytes);

class Buffers final : public Memory {
 public:
  explicit Buffers(bool coherent) : coherent_(coherent) {}
  Buffers(const Buffers&) = delete;
  Buffers& operator=(const Buffers&) = delete;
  ~Buffers();

  int Create(const Settings& settings, amdxdna::CreateBo& request);
  int Describe(amdxdna::GetBoInfo& request) const;
  int Sync(const amdxdna::SyncBo& request);
  int Close(uint32_t handle);
  // As mmap does, with the result in `address`.
  int Map(const Settings& settings, void*& address, uint64_t length,
          int protection, int flags, uint64_t offset);

  // Takes a slice of the heap.
  int Allocate(uint64_t size, std::shared_ptr<Buffer>& buffer);

  // Null if the handle is not open.
  std::shared_ptr<Buffer> Find(uint32_t handle) const;
  std::string_view Heap(uint64_t address, uint64_t most) const override;
  std::string_view Pdi(uint64_t address) const override {
    return Heap(address, UINT64_MAX);
  }
  Window Resolve(uint64_t address) const override;

  bool has_heap() const { return heap_size_ > 0; }
  bool heap_mapped() const { return heap_mapped_; }
  amdxdna::BoUsage usage() const;

 private:
  int GrowHeap(const Settings& settings, uint64_t size, Buffer& buffer);
  int Pin(const Settings& settings, uint64_t table, Buffer& buffer);
  // Null if no buffer holds the address.
  std::shared_ptr<Buffer> Holder(uint64_t address) const;
  void Index(const std::shared_ptr<Buffer>& buffer);

  const bool coherent_;
  char* heap_ = nullptr;
  uint64_t heap_size_ = 0, heap_limit_ = 0;
  bool heap_mapped_ = false;
  std::set<uint32_t> closed_handles_;  // The lowest is used first.
  uint64_t last_serial_ = 0;
  std::map<uint64_t, uint64_t> heap_blocks_;  // Offset to size.
  // Several buffers may wrap the same pages.
  std::multimap<uint64_t, std::shared_ptr<Buffer>> by_address_;
  uint64_t overlap_reach_ = 0;  // The largest that holds the start of another.
  std::map<uint32_t, std::shared_ptr<Buffer>> by_handle_;
};

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_DRIVER_BUFFERS_H_
