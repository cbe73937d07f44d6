#include "client/cpp/kept_fd.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/os/background.h"
#include "common/os/lock.h"

namespace npud::client {

// A thread and its table. It lasts as long as the process. It makes raw system
// calls, because preloaded libraries take a number for the program's own.
class Shelf {
 public:
  // Null if the system allows none.
  static Shelf* Create() {
    auto shelf = std::make_unique<Shelf>();
    if (!StartThread([serving = shelf.get()] { serving->Serve(); }))
      return nullptr;
    Shelf* const started = shelf.release();
    bool usable = false;
    started->Call([&] { usable = started->TakeOwnTable(); });
    return usable ? started : nullptr;
  }

  // Returns the copy's number here, or -1 if there is no room.
  int Add(int memfd) {
    int copy = -1;
    Call([&] {
      copy = OpenHere(absl::StrCat("/proc/self/fd/", memfd), O_RDWR);
    });
    return copy;
  }

  void Remove(int fd) {
    // A child of fork() has neither the thread nor its table.
    if (getpid() == process_) Call([fd] { syscall(SYS_close, fd); });
  }

  std::string PathOf(int fd) const { return absl::StrCat(folder_, fd); }

 private:
  static int OpenHere(const std::string& path, int flags) {
    return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path.c_str(), flags));
  }

  bool TakeOwnTable() {
    std::error_code error;
    const auto thread =
        std::filesystem::read_symlink("/proc/thread-self", error);
    if (error || syscall(SYS_close_range, 0, ~0U, CLOSE_RANGE_UNSHARE) != 0)
      return false;
    folder_ = absl::StrCat("/proc/", thread.native(), "/fd/");
    // Nothing that is printed may land in a buffer.
    for (int stream = 0; stream <= STDERR_FILENO; ++stream)
      OpenHere("/", O_PATH);
    return true;
  }

  void Call(const std::function<void()>& work) {
    const Locked one_at_a_time(call_mutex_);
    const Locked lock(mutex_);
    work_ = &work;
    changed_.notify_all();
    while (work_ != nullptr) mutex_.Wait(changed_);
  }

  [[noreturn]] void Serve() {
    const Locked lock(mutex_);
    while (true) {
      while (work_ == nullptr) mutex_.Wait(changed_);
      (*std::exchange(work_, nullptr))();
      changed_.notify_all();
    }
  }

  const pid_t process_ = getpid();
  std::string folder_;
  Mutex call_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);
  Mutex mutex_;
  std::condition_variable changed_;
  const std::function<void()>* work_ ABSL_GUARDED_BY(mutex_) = nullptr;
};

KeptFd::KeptFd(UniqueFd memfd) : own_(std::move(memfd)) {
  rlimit limit;
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 ||
      static_cast<rlim_t>(own_.get()) < limit.rlim_cur / 2) {
    return;
  }
  static constinit Mutex mutex;
  static auto* const shelves = new std::vector<Shelf*>;
  static bool refused = false;
  const auto shelve = [this](Shelf* shelf) {
    shelved_ = shelf == nullptr ? -1 : shelf->Add(own_.get());
    if (shelved_ < 0) return false;
    shelf_ = shelf;
    own_ = {};
    return true;
  };
  const Locked lock(mutex);
  // The newest is the likeliest to have room.
  if (std::any_of(shelves->rbegin(), shelves->rend(), shelve) || refused)
    return;
  refused = !shelve(Shelf::Create());
  if (!refused) shelves->push_back(shelf_);
}

KeptFd::~KeptFd() {
  if (shelf_ != nullptr) shelf_->Remove(shelved_);
}

UniqueFd KeptFd::Open() const {
  return UniqueFd(shelf_ == nullptr ? fcntl(own_.get(), F_DUPFD_CLOEXEC, 0)
                                    : open(shelf_->PathOf(shelved_).c_str(),
                                           O_RDWR | O_CLOEXEC));
}

}  // namespace npud::client
