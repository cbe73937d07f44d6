#ifndef NPUD_DAEMON_EXECUTOR_JOB_H_
#define NPUD_DAEMON_EXECUTOR_JOB_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "daemon/scheduler/tile_state.h"
#include "daemon/scheduler/core/types.h"
#include "daemon/telemetry/event.h"
#include "daemon/device/worker.h"
#include "proto/npud.pb.h"
#include "proto/worker.pb.h"

namespace npud::daemon {

// What a context is created from.
struct DesignImage {
  std::shared_ptr<Blob> blob;
  bool full_elf = false;
};

// A checked job, as a domain runs it.
struct Task {
  Origin origin;
  // Which context it needs, and how it waits for that.
  core::Request request;
  DesignImage design;
  // The context is destroyed afterwards.
  bool single_use = false;
  // The result if `request.may_create` is false and the context is gone.
  absl::Status if_not_loaded;

  wire::Run run;
  // Every blob that `run` names.
  std::vector<std::shared_ptr<Blob>> blobs;
  absl::Duration run_timeout;
  absl::Time submitted;

  // Through which its client would repeat it; may be null.
  std::shared_ptr<RingPort> ring;
  // The ring's entries may go to the NPU several at a time.
  bool batching = false;

  // What it loads into the tiles; see TileState::Use.
  std::string configuration;
  // Once it has run, gets its epoch and why the last one ended, and says in the
  // result whether the state was kept.
  std::function<void(TileState::Epoch, const char* cause, v1::JobResult&)>
      note_state;

  // Called before it can start, if set. False cancels it.
  std::function<bool()> may_dispatch;
  // Gets an error if the task did not run. Otherwise the result has the state,
  // the timing, the route, and CREATED or REUSED.
  std::function<void(absl::StatusOr<v1::JobResult>)> done;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_EXECUTOR_JOB_H_
