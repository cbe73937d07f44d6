// npud's C++ client, for C++17 and newer. Link with `pkg-config --libs npud`.
// Start with client.h.

#ifndef NPUD_NPUD_H_
#define NPUD_NPUD_H_

#include "npud/buffer.h"
#include "npud/client.h"
#include "npud/daemon_status.h"
#include "npud/job.h"
#include "npud/kernel.h"
#include "npud/parameters.h"
#include "npud/trace.h"

#endif  // NPUD_NPUD_H_
