#ifndef NPUD_CLIENT_CPP_JOB_MESSAGE_H_
#define NPUD_CLIENT_CPP_JOB_MESSAGE_H_

#include "absl/status/status.h"
#include "client/cpp/link.h"
#include "client/cpp/pending_job.h"
#include "proto/npud.pb.h"

namespace npud::client {

// Fills `message` with a checked job, in the ids of `link`'s npud. That may
// mean waiting for npud, to introduce kernels and buffers after a restart.
absl::Status EncodeJob(const PendingJob& job, Link& link, v1::Job& message);

}  // namespace npud::client

#endif  // NPUD_CLIENT_CPP_JOB_MESSAGE_H_
