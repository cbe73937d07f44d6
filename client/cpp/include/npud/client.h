// A connection to npud.
//
//   npud::Client client = npud::Client::Connect().value();
//   npud::Kernel kernel = client.Load("final.xclbin", "insts.bin").value();
//   npud::Buffer in = client.Allocate<float>(1024).value();
//   npud::Buffer out = client.Allocate<float>(1024).value();
//   absl::StatusOr<npud::RunResult> result = kernel.Run({in, out});
//
// Errors say what to do, and their code tells the cause:
//   kInvalidArgument     bad input; nothing ran
//   kNotFound            a file is missing
//   kUnimplemented       a form, option or version that is not supported
//   kResourceExhausted   a limit was reached
//   kFailedPrecondition  only_if_loaded, and the context was evicted
//   kDataLoss            a pinned context was lost, and its state with it
//   kDeadlineExceeded    the job waited past its queue timeout; it did not run
//   kCancelled           cancelled while queued; it did not run
//   kAborted             the job ran, or may have, and did not complete
//   kInternal            the device is sick
//   kPermissionDenied    this user may not use npud
//   kUnavailable         there is no npud, or no connection to it; nothing ran

#ifndef NPUD_CLIENT_H_
#define NPUD_CLIENT_H_

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "npud/buffer.h"
#include "npud/daemon_status.h"
#include "npud/export.h"
#include "npud/job.h"
#include "npud/kernel.h"

namespace npud {
namespace client {
class Connection;
}  // namespace client

struct ClientOptions {
  // Empty means $NPUD_SOCKET, or else the system's npud.
  std::string socket;
  // One user's clients that name the same group reuse each other's contexts,
  // and any tile state that is left in them. Empty keeps this client's contexts
  // private.
  std::string share_group;
  // Names this client in the status, after $NPUD_LABEL. With neither, it is the
  // program's name.
  std::string label;
  // How long an npud that is there but silent gets to answer any call but a
  // job, which has its queue timeout. Load and Evict may take longer, for as
  // long as npud shows that it is alive.
  std::chrono::milliseconds answer_timeout = std::chrono::seconds(30);
  // How long calls and queued jobs wait for an npud that has stopped or died to
  // come back. Zero turns reconnecting off. Unless it is off, neither timeout
  // runs while a stopping npud lets its running jobs finish.
  std::chrono::milliseconds reconnect_timeout = std::chrono::seconds(30);
  // Lets repeated jobs go straight to their worker, through shared memory.
  // NPUD_FAST_PATH=0 in the environment turns it off too.
  bool fast_path = true;
  // Has the NPU to itself from the first job until it closes, which is the only
  // way to keep tile state beside others. That job waits for them to leave.
  alignas(8) bool exclusive = false;
  StillReserved<7> reserved = {};
};

// Any thread may call any method. A process that has connected cannot use npud
// in a child of fork() until that child calls exec: every call there gives
// kUnavailable, and the parent is not disturbed.
class Client {
 public:
  NPUD_API static absl::StatusOr<Client> Connect(
      const ClientOptions& options = {});

  Client(Client&&) noexcept = default;
  NPUD_API Client& operator=(Client&& other) noexcept;
  ~Client() { Close(); }

  // Disconnects, which frees all that this client holds in npud. Unfinished
  // jobs give kAborted once nothing can write their buffers, and later calls
  // kUnavailable. Buffers keep their memory.
  NPUD_API void Close();

  // As it was on connecting.
  NPUD_API const DeviceInfo& device() const;

  // Checks a kernel and returns its handle. `design` is an xclbin, a full ELF,
  // a folder that holds a design and its instructions, or a folder with one of
  // those for each generation. The files are read now and known by content
  // alone; npud is sent only those that it does not have.
  NPUD_API absl::StatusOr<Kernel> Load(
      const std::filesystem::path& design,
      const std::filesystem::path& instructions = {},
      const KernelOptions& options = {}) const;

  // The same from the files' contents. `instructions` may be empty.
  NPUD_API absl::StatusOr<Kernel> LoadBytes(
      std::string_view design, std::string_view instructions,
      const KernelOptions& options = {}) const;

  // A zero-filled buffer of `count` elements, which are bytes by default.
  template <typename T = std::byte>
  absl::StatusOr<Buffer> Allocate(size_t count) const {
    return AllocateElements(count, sizeof(T));
  }

  // Runs steps as one job: in order, each seeing what the earlier ones wrote,
  // up to the first that fails. Their kernels may be of any designs.
  NPUD_API absl::StatusOr<RunResult> RunChain(
      absl::Span<const Step> steps, const RunOptions& options = {}) const;
  NPUD_API Future SubmitChain(absl::Span<const Step> steps,
                              const RunOptions& options = {}) const;

  NPUD_API absl::StatusOr<DaemonStatus> GetStatus() const;

 private:
  Client() = default;

  NPUD_API absl::StatusOr<Buffer> AllocateElements(size_t count,
                                                   size_t each) const;

  std::shared_ptr<client::Connection> connection_;
};

}  // namespace npud

#endif  // NPUD_CLIENT_H_
