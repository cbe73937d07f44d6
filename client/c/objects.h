// The C API's opaque types, but for the job's.

#ifndef NPUD_CLIENT_C_OBJECTS_H_
#define NPUD_CLIENT_C_OBJECTS_H_

#include <memory>

#include "npud/buffer.h"
#include "npud/client.h"
#include "npud/kernel.h"
#include "npud/npud_c.h"

// Shared, so that what came from a freed client gives errors.
struct npud_client {
  std::shared_ptr<npud::Client> client;
};

struct npud_buffer {
  npud::Buffer buffer;
};

struct npud_kernel {
  std::shared_ptr<const npud::Client> client;
  npud::Kernel kernel;
};

#endif  // NPUD_CLIENT_C_OBJECTS_H_
