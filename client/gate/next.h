// The way past the gate's own hooks.

#ifndef NPUD_CLIENT_GATE_NEXT_H_
#define NPUD_CLIENT_GATE_NEXT_H_

#include <dlfcn.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstring>

// Before glibc 2.34, a program has dlsym only if it links libdl, and libc has
// just the function behind it.
#pragma weak dlsym
#pragma weak dlerror
extern "C" [[gnu::weak]] void* _dl_sym(void* handle, const char* name,
                                       void* caller);

namespace npud::gate {

// If not, looking for a function that is not there ends the process.
inline bool MayLookForMissing() { return &dlsym != nullptr; }

// The definition that a hook hides, from another preload or from libc. Make it
// static, since its address tells the loader who asks.
template <typename Function>
class Next {
 public:
  // Unless it is `hidden`, it is the one that the program itself would call.
  explicit constexpr Next(const char* name, bool hidden = true)
      : name_(name), hidden_(hidden) {}

  Function* operator*() {
    void* address = address_.load(std::memory_order_relaxed);
    if (address == nullptr) [[unlikely]] {
      void* const where = hidden_ ? RTLD_NEXT : RTLD_DEFAULT;
      address = MayLookForMissing() ? dlsym(where, name_)
                                    : _dl_sym(where, name_, this);
      address_.store(address, std::memory_order_relaxed);
    }
    return reinterpret_cast<Function*>(address);
  }

 private:
  const char* const name_;
  const bool hidden_;
  std::atomic<void*> address_ = nullptr;
};

inline constinit Next<int(int, unsigned long, ...)> next_ioctl("ioctl");
inline constinit Next<int(const char*, int, ...)> next_open("open");
// bash has its own of these two, which do nothing useful before its main().
inline constinit Next<int(const char*, const char*, int)> next_setenv("setenv");
inline constinit Next<int(const char*)> next_unsetenv("unsetenv");

// Returns 0 or the errno.
inline int CallDriver(int fd, unsigned long request, void* argument) {
  return (*next_ioctl)(fd, request, argument) == 0 ? 0 : errno;
}

// One of the program's ioctls. Its argument is not null.
struct Call {
  int fd;
  unsigned long request;
  void* argument;
};

// A copy of a call's argument, for the gate to change. As in the DRM core, the
// caller's structure may be shorter or longer than T.
template <typename T>
class Argument {
 public:
  Argument() = default;
  explicit Argument(const Call& call)
      : size_(std::min<size_t>(_IOC_SIZE(call.request), sizeof(data_))),
        request_(_IOC(_IOC_DIR(call.request), _IOC_TYPE(call.request),
                      _IOC_NR(call.request), size_)) {
    std::memcpy(&data_, call.argument, size_);
  }

  T* operator->() { return &data_.known; }
  T& operator*() { return data_.known; }

  // Returns 0 or the errno.
  int Send(int fd) { return CallDriver(fd, request_, &data_); }
  void CopyBack(const Call& call) const {
    if ((_IOC_DIR(request_) & _IOC_READ) != 0)
      std::memcpy(call.argument, &data_, size_);
  }

 private:
  size_t size_ = 0;
  unsigned long request_ = 0;
  struct {
    T known;
    char growth[64];
  } data_ = {};
};

}  // namespace npud::gate

#endif  // NPUD_CLIENT_GATE_NEXT_H_
