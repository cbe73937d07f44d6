#include "tools/npusim/driver/driver.h"

#include <pthread.h>

#include <atomic>
#include <cerrno>
#include <map>
#include <memory>

#include "tools/npusim/driver/open_file.h"
#include "tools/npusim/driver/sleep.h"
#include "tools/npusim/model/contexts.h"
#include "tools/npusim/model/tokens.h"

namespace npud::sim {
namespace {

// Whether this process has opened the device on a driver that reacts to a
// close.
constinit std::atomic<bool> closes_matter = false;

using Files = std::map<Token, std::shared_ptr<OpenFile>>;

// Never destroyed, because XRT closes the device from its own destructors.
Files& OpenFiles() {
  static Files* const files = [] {
    pthread_atfork(nullptr, nullptr, [] {
      for (const auto& [token, file] : OpenFiles()) file->Disown();
    });
    return new Files;
  }();
  return *files;
}

// A file that came through exec or a socket starts without buffers here.
std::shared_ptr<OpenFile> Find(SharedDevice& shared, Token token) {
  std::shared_ptr<OpenFile>& file = OpenFiles()[token];
  if (file == nullptr) file = std::make_shared<OpenFile>(shared, token);
  return file;
}

}  // namespace

int DriverOpen(SharedDevice& shared, int fd) {
  Lock lock = LockDriver();
  // Nothing tells which close was the last, so this is where a closed file's
  // memory is freed.
  std::erase_if(OpenFiles(),
                [&](const auto& entry) { return IsDead(fd, entry.first); });
  const Settings settings = shared.settings();
  if (settings.single_open && !OpenFiles().empty()) return EBUSY;
  const auto token = MarkFile(shared, fd);
  if (!token) return errno;
  Reap(shared, fd);
  const Reply reply = shared.Update(Open);
  if (reply.error != 0) return reply.error;
  Find(shared, *token);
  closes_matter = shared.identity().family().flush != Family::Flush::kNone;
  SleepUntil(lock, reply.returns_at, settings.spin);
  return 0;
}

int DriverIoctl(SharedDevice& shared, Token file, int fd, unsigned long request,
                void* argument) {
  Lock lock = LockDriver();
  return Find(shared, file)->Ioctl(lock, fd, request, argument);
}

int DriverMmap(SharedDevice& shared, Token file, void*& address,
               uint64_t length, int protection, int flags, uint64_t offset) {
  const Lock lock = LockDriver();
  return Find(shared, file)
      ->buffers()
      .Map(shared.settings(), address, length, protection, flags, offset);
}

std::string DriverFileInfo(SharedDevice& shared, Token file) {
  const Lock lock = LockDriver();
  std::string text = "drm-client-id:\t" + std::to_string(file) + "\n";
  if (const char* engine = shared.identity().family().engine) {
    text += std::string("drm-engine-") + engine + ":\t" +
            std::to_string(Find(shared, file)->BusyTime()) + " ns\n";
  }
  return text;
}

int DriverLock(SharedDevice& shared, uint64_t bytes) {
  const Lock lock = LockDriver();
  return MayLock(shared.settings(), bytes) ? 0 : ENOMEM;
}

void BeforeClose(int fd) {
  if (!closes_matter) return;
  const std::optional<Token> token = FileToken(fd);
  if (!token) return;
  const Lock lock = LockDriver();
  const auto found = OpenFiles().find(*token);
  if (found != OpenFiles().end()) found->second->BeforeClose();
}

}  // namespace npud::sim
