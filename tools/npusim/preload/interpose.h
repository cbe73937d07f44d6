// Defines functions that stand in front of libc's.

#ifndef NPUD_TOOLS_NPUSIM_PRELOAD_INTERPOSE_H_
#define NPUD_TOOLS_NPUSIM_PRELOAD_INTERPOSE_H_

#include <dlfcn.h>

#include <atomic>

// Begins the definition of the exported symbol `name`. It has another name in
// C++, so that libc's declarations and fortified wrappers do not interfere.
#define INTERPOSE(result, name, ...)                                   \
  extern "C" __attribute__((visibility("default"))) result Sim_##name( \
      __VA_ARGS__) __asm__(#name);                                     \
  result Sim_##name(__VA_ARGS__)

// The function that an INTERPOSE of `name` hides.
#define NEXT(name) ::npud::sim::Next<Sim_##name>(#name)

namespace npud::sim {

template <auto* kInterposer>
auto* Next(const char* name) {
  static constinit std::atomic<void*> next = nullptr;
  if (next.load(std::memory_order_relaxed) == nullptr) {
    next.store(dlsym(RTLD_NEXT, name), std::memory_order_relaxed);
  }
  return reinterpret_cast<decltype(kInterposer)>(
      next.load(std::memory_order_relaxed));
}

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_PRELOAD_INTERPOSE_H_
