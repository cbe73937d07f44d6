// Threads for slow work that would otherwise hold a lock.

#ifndef NPUD_COMMON_OS_BACKGROUND_H_
#define NPUD_COMMON_OS_BACKGROUND_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include "common/os/unique_fd.h"

namespace npud {

// Up to this size, handing bytes to another thread costs more than copying,
// parsing or freeing them.
inline constexpr size_t kSlowBytes = 64 << 10;

// Starts a detached thread that takes no signal. Returns whether it could.
bool StartThread(std::function<void()> work);

// Runs `work` soon on one of a few threads, which also destroys it. Work on
// many `bytes` never takes all the threads, so smaller work need not wait for
// it.
void RunInBackground(std::function<void()> work, size_t bytes = SIZE_MAX);

// Returns once no such work is left.
void AwaitBackground();

template <typename T>
void DropInBackground(T value) {
  RunInBackground([kept = std::make_shared<T>(std::move(value))] {});
}

// Closes `fd`. The last close of a memfd frees its pages, at up to half a
// second a gigabyte, so a large one is closed in the background.
void CloseQuickly(UniqueFd fd);

}  // namespace npud

#endif  // NPUD_COMMON_OS_BACKGROUND_H_
