#include "tools/npusim/driver/buffers.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "tools/npusim/driver/pages.h"

namespace npud::sim {
namespace {

constexpr uint64_t kHeapStep = uint64_t{64} << 20;
constexpr uint64_t kHeapAlignment = 32 << 10;
constexpr uint64_t kLargestBuffer = uint64_t{1} << 40;
constexpr uint64_t kCacheLine = 64;
constexpr int kHandleShift = 32;  // From a handle to its mmap offset.

// The kernel counts these apart, for the whole process, against one limit.
uint64_t locked_bytes = 0;
uint64_t pinned_bytes = 0;

bool Exceeds(const Settings& settings, uint64_t bytes) {
  return settings.memlock_kib != kUnlimited &&
         bytes > static_cast<uint64_t>(settings.memlock_kib) * 1024;
}

char* MapShared(uint64_t size) {
  void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                    MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return data == MAP_FAILED ? nullptr : static_cast<char*>(data);
}

int Back(uint64_t size, Buffer& buffer) {
  if (size == 0 || size > kLargestBuffer) return EINVAL;
  buffer.size = size;
  buffer.data = MapShared(size);
  if (buffer.data == nullptr) return ENOMEM;
  buffer.release = [&buffer] {
    munmap(buffer.data, buffer.size);
    locked_bytes -= buffer.locked;
  };
  return 0;
}

}  // namespace

bool MayLock(const Settings& settings, uint64_t bytes) {
  return !Exceeds(settings, locked_bytes + bytes);
}

Buffers::~Buffers() {
  by_address_.clear();
  by_handle_.clear();
  if (heap_ != nullptr) munmap(heap_, heap_limit_);
}

int Buffers::GrowHeap(const Settings& settings, uint64_t size, Buffer& buffer) {
  if (size == 0 || size % kHeapStep != 0) return EINVAL;
  if (heap_ == nullptr) {
    heap_limit_ = settings.heap_mib << 20;
    heap_ = MapShared(heap_limit_);
    if (heap_ == nullptr) return ENOMEM;
  }
  if (size > heap_limit_ - heap_size_) return ENOSPC;
  buffer.size = size;
  buffer.data = heap_ + heap_size_;
  buffer.address = kHeapAddress + heap_size_;
  buffer.release = [&buffer] { locked_bytes -= buffer.locked; };
  heap_size_ += size;
  return 0;
}

int Buffers::Allocate(uint64_t size, std::shared_ptr<Buffer>& buffer) {
  if (size == 0 || size > heap_limit_) return EINVAL;
  const uint64_t block = RoundUp(size, kHeapAlignment);
  uint64_t offset = 0;
  for (const auto& [start, length] : heap_blocks_) {
    if (start - offset >= block) break;
    offset = start + length;
  }
  if (offset + block > heap_limit_) return ENOSPC;
  if (offset + block > heap_size_) return EAGAIN;  // Asks XRT to grow the heap.
  heap_blocks_[offset] = block;
  buffer = std::make_shared<Buffer>();
  buffer->type = amdxdna::kBoDev;
  buffer->size = size;
  buffer->data = heap_ + offset;
  buffer->address = kHeapAddress + offset;
  buffer->release = [this, offset] { heap_blocks_.erase(offset); };
  return 0;
}

int Buffers::Pin(const Settings& settings, uint64_t table, Buffer& buffer) {
  if (!settings.user_pointers) return EINVAL;
  if (!PageAllows(table, /*write=*/false)) return EFAULT;
  const auto* header = reinterpret_cast<const amdxdna::VaTable*>(table);
  if (header->num_entries != 1) return EINVAL;
  const auto [address, size] =
      *reinterpret_cast<const amdxdna::VaEntry*>(header + 1);
  if (size == 0 || size > kLargestBuffer || (address | size) % kPageSize != 0) {
    return EINVAL;
  }
  if (settings.memlock_kib == 0) return EPERM;
  if (Exceeds(settings, pinned_bytes + size)) return ENOMEM;
  if (!PageAllows(address, /*write=*/true) ||
      !PageAllows(address + size - 1, /*write=*/true)) {
    return EFAULT;
  }
  buffer.size = size;
  buffer.data = reinterpret_cast<char*>(address);
  buffer.address = address;
  buffer.user_pointer = true;
  pinned_bytes += size;
  buffer.release = [&buffer] { pinned_bytes -= buffer.size; };
  return 0;
}

int Buffers::Create(const Settings& settings, amdxdna::CreateBo& request) {
  if (request.flags != 0) return EINVAL;
  auto buffer = std::make_shared<Buffer>();
  buffer->type = request.type;
  int error = EINVAL;
  if (request.type == amdxdna::kBoShare || request.type == amdxdna::kBoCmd) {
    error = request.vaddr != 0 ? Pin(settings, request.vaddr, *buffer)
                               : Back(request.size, *buffer);
  } else if (request.type == amdxdna::kBoDevHeap) {
    error = GrowHeap(settings, request.size, *buffer);
  } else if (request.type == amdxdna::kBoDev) {
    error = Allocate(request.size, buffer);
  }
  if (error != 0) return error;
  if (!coherent_ && request.type == amdxdna::kBoShare) {
    buffer->device_copy.resize(buffer->size);
    buffer->synced_copy.resize(buffer->size);
  }
  if (request.type != amdxdna::kBoDevHeap && buffer->address != 0) {
    Index(buffer);
  }
  request.handle =
      closed_handles_.empty()
          ? by_handle_.size() + 1
          : closed_handles_.extract(closed_handles_.begin()).value();
  by_handle_[request.handle] = std::move(buffer);
  return 0;
}

int Buffers::Describe(amdxdna::GetBoInfo& request) const {
  if (request.ext != 0 || request.ext_flags != 0) return EINVAL;
  const auto buffer = Find(request.handle);
  if (buffer == nullptr) return ENOENT;
  const bool in_heap =
      buffer->type == amdxdna::kBoDev || buffer->type == amdxdna::kBoDevHeap;
  request.map_offset = buffer->type == amdxdna::kBoDev
                           ? amdxdna::kInvalidAddress
                           : uint64_t{request.handle} << kHandleShift;
  request.xdna_addr = in_heap ? buffer->address : amdxdna::kInvalidAddress;
  if (buffer->type == amdxdna::kBoDev) {
    request.vaddr = reinterpret_cast<uintptr_t>(buffer->data);
  } else {
    request.vaddr = in_heap || buffer->address == 0 ? amdxdna::kInvalidAddress
                                                    : buffer->address;
  }
  return 0;
}

// A sync is a cache flush, the same in both directions: lines that the host
// changed reach memory, and then the host sees memory.
int Buffers::Sync(const amdxdna::SyncBo& request) {
  const auto buffer = Find(request.handle);
  if (buffer == nullptr) return ENOENT;
  const uint64_t size = RoundUp(buffer->size, kPageSize);
  if (request.offset > size || request.size > size - request.offset) {
    return EINVAL;
  }
  const uint64_t end =
      std::min(request.offset + request.size, buffer->device_copy.size());
  for (uint64_t at = request.offset / kCacheLine * kCacheLine; at < end;
       at += kCacheLine) {
    const uint64_t bytes = std::min(kCacheLine, buffer->size - at);
    char* host = buffer->data + at;
    if (std::memcmp(host, &buffer->synced_copy[at], bytes) != 0) {
      std::memcpy(&buffer->device_copy[at], host, bytes);
    }
    std::memcpy(host, &buffer->device_copy[at], bytes);
    std::memcpy(&buffer->synced_copy[at], host, bytes);
  }
  return 0;
}

int Buffers::Close(uint32_t handle) {
  const auto buffer = Find(handle);
  if (buffer == nullptr) return EINVAL;
  for (auto [it, end] = by_address_.equal_range(buffer->address); it != end;) {
    it = it->second == buffer ? by_address_.erase(it) : std::next(it);
  }
  by_handle_.erase(handle);
  closed_handles_.insert(handle);
  return 0;
}

int Buffers::Map(const Settings& settings, void*& address, uint64_t length,
                 int protection, int flags, uint64_t offset) {
  const auto buffer = Find(offset >> kHandleShift);
  if (buffer == nullptr || buffer->type == amdxdna::kBoDev || length == 0 ||
      length > RoundUp(buffer->size, kPageSize) || !(flags & MAP_SHARED)) {
    return EINVAL;
  }
  const uint64_t locks = flags & MAP_LOCKED ? RoundUp(length, kPageSize) : 0;
  if (locks != 0 && !MayLock(settings, locks)) {
    return settings.memlock_kib == 0 ? EPERM : EAGAIN;
  }
  // An old size of 0 asks for a second mapping of the same pages.
  address = mremap(buffer->data, 0, length,
                   MREMAP_MAYMOVE | (flags & MAP_FIXED ? MREMAP_FIXED : 0),
                   flags & MAP_FIXED ? address : nullptr);
  if (address == MAP_FAILED) return errno;
  if (protection != (PROT_READ | PROT_WRITE)) {
    mprotect(address, length, protection);
  }
  if (!buffer->user_pointer) {
    buffer->locked += locks;
    locked_bytes += locks;
  }
  heap_mapped_ |= buffer->type == amdxdna::kBoDevHeap;
  if (buffer->address == 0) {
    buffer->address = reinterpret_cast<uintptr_t>(address);
    Index(buffer);
  }
  return 0;
}

std::shared_ptr<Buffer> Buffers::Find(uint32_t handle) const {
  const auto found = by_handle_.find(handle);
  return found == by_handle_.end() ? nullptr : found->second;
}

void Buffers::Index(const std::shared_ptr<Buffer>& buffer) {
  const uint64_t start = buffer->address;
  if (const auto outer = Holder(start)) {
    overlap_reach_ = std::max(overlap_reach_, outer->size);
  }
  const auto next = by_address_.lower_bound(start);
  if (next != by_address_.end() && next->first - start < buffer->size) {
    overlap_reach_ = std::max(overlap_reach_, buffer->size);
  }
  buffer->serial = ++last_serial_;
  by_address_.emplace(start, buffer);
}

// Of user pointers that hold the address, takes the one that reaches furthest.
// Otherwise the latest: XRT unmaps a buffer before it closes it, and meanwhile
// another thread can be given its addresses.
std::shared_ptr<Buffer> Buffers::Holder(uint64_t address) const {
  std::shared_ptr<Buffer> best;
  for (auto it = by_address_.upper_bound(address); it != by_address_.begin();) {
    const auto& [start, buffer] = *--it;
    const uint64_t offset = address - start;
    if (offset < buffer->size &&
        (best == nullptr ||
         (best->user_pointer && buffer->user_pointer
              ? start + buffer->size > best->address + best->size
              : buffer->serial > best->serial))) {
      best = buffer;
    }
    if (offset >= overlap_reach_) break;
  }
  return best;
}

Window Buffers::Resolve(uint64_t address) const {
  const std::shared_ptr<Buffer> buffer = Holder(address);
  if (buffer == nullptr) return {address};
  char* data =
      buffer->device_copy.empty() ? buffer->data : buffer->device_copy.data();
  const uint64_t offset = address - buffer->address;
  return {address, buffer, data + offset, buffer->size - offset,
          buffer->user_pointer};
}

std::string_view Buffers::Heap(uint64_t address, uint64_t most) const {
  const std::shared_ptr<Buffer> buffer = Holder(address);
  if (buffer == nullptr || buffer->type != amdxdna::kBoDev) return {};
  return std::string_view(buffer->data, buffer->size)
      .substr(address - buffer->address, most);
}

amdxdna::BoUsage Buffers::usage() const {
  amdxdna::BoUsage usage{};
  for (const auto& [handle, buffer] : by_handle_) {
    const uint64_t size = RoundUp(buffer->size, kPageSize);
    (buffer->type == amdxdna::kBoDev ? usage.heap_usage : usage.total_usage) +=
        size;
    if (buffer->type == amdxdna::kBoDevHeap ||
        buffer->type == amdxdna::kBoCmd) {
      usage.internal_usage += size;
    }
  }
  return usage;
}

}  // namespace npud::sim
