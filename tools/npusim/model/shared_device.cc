#include "tools/npusim/model/shared_device.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstring>

#include "common/os/unique_fd.h"
#include "tools/npusim/model/schedule.h"

namespace npud::sim {
namespace {

constexpr uint64_t kFormat = 0x6e70'7573'696d'0004;

SharedDevice::Mapping Map(int fd) {
  void* address = mmap(nullptr, sizeof(SharedDevice), PROT_READ | PROT_WRITE,
                       MAP_SHARED, fd, 0);
  return SharedDevice::Mapping(
      address == MAP_FAILED ? nullptr : static_cast<SharedDevice*>(address));
}

}  // namespace

void SharedDevice::Unmap::operator()(SharedDevice* device) const {
  munmap(device, sizeof(SharedDevice));
}

SharedDevice::Mapping SharedDevice::Create(const char* path,
                                           const Identity& identity) {
  const UniqueFd fd(open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!fd.valid() || fchmod(fd.get(), 0666) != 0 ||
      ftruncate(fd.get(), sizeof(SharedDevice)) != 0) {
    return nullptr;
  }
  Mapping shared = Map(fd.get());
  if (shared == nullptr) return nullptr;
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  for (auto& claim : shared->claims_) pthread_mutex_init(&claim, &attributes);
  pthread_mutexattr_destroy(&attributes);
  shared->format_ = kFormat;
  Device& device = shared->copies_[0];
  device.identity = shared->identity_ = identity;
  device.settings = DefaultSettings(identity);
  device.now = device.last_activity = Now();
  return shared;
}

SharedDevice::Mapping SharedDevice::Attach(const char* path) {
  const UniqueFd fd(open(path, O_RDWR | O_CLOEXEC));
  if (!fd.valid()) return nullptr;
  if (lseek(fd.get(), 0, SEEK_END) == sizeof(SharedDevice)) {
    Mapping shared = Map(fd.get());
    if (shared == nullptr) return nullptr;
    if (shared->format_ == kFormat &&
        shared->Update([](Device& device) { return device.now <= Now(); })) {
      return shared;
    }
  }
  errno = EPROTO;
  return nullptr;
}

uint32_t SharedDevice::ClaimSpareCopy() {
  while (true) {
    for (uint32_t index = 0; index < kCopies; ++index) {
      const int error = pthread_mutex_trylock(&claims_[index]);
      if (error == EOWNERDEAD) {
        pthread_mutex_consistent(&claims_[index]);
      } else if (error != 0) {
        continue;
      }
      // Only its claimant publishes a copy, so a spare one stays spare.
      if (current_.load() % kCopies != index) return index;
      pthread_mutex_unlock(&claims_[index]);
    }
    sched_yield();
  }
}

SharedDevice::Draft::Draft(SharedDevice& shared)
    : shared_(shared), index_(shared.ClaimSpareCopy()) {
  do {
    based_on_ = shared.current_.load();
    const Device& current = shared.copies_[based_on_ % kCopies];
    const size_t contexts = std::min(current.context_count, kMaxContexts);
    std::memcpy(static_cast<void*>(&device()), &current,
                offsetof(Device, context_storage) + contexts * sizeof(Context));
    std::atomic_thread_fence(std::memory_order_acquire);
  } while (shared.current_.load() != based_on_);  // Else the copy may be torn.
  Advance(device(), Now());
}

SharedDevice::Draft::~Draft() {
  pthread_mutex_unlock(&shared_.claims_[index_]);
}

bool SharedDevice::Draft::Publish() {
  const uint64_t next = (based_on_ / kCopies + 1) * kCopies + index_;
  return shared_.current_.compare_exchange_strong(based_on_, next);
}

}  // namespace npud::sim
