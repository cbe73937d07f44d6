/* npud's C API, for C99 and for other languages' bindings. Link with -lnpud.
 *
 * Compatibility. Functions, flags and trailing fields are only ever added, and
 * NPUD_C_API_VERSION grows when they are. Zero a struct and set `struct_size`
 * to its sizeof; zero is every field's default, and a null options pointer
 * means all defaults. A library that is older than a field or flag which you
 * set gives NPUD_UNSUPPORTED. In a struct that it fills, it lowers
 * `struct_size` to what it wrote.
 *
 * Lifetimes. Free objects in any order, once no other thread uses them; the
 * free functions accept null. Otherwise any thread may use any object. Strings
 * are UTF-8. Those that the library returns are never null and, unless stated,
 * last until the thread's next call other than a free.
 */

#ifndef NPUD_NPUD_C_H_
#define NPUD_NPUD_C_H_

/* NOLINTBEGIN(modernize-*,readability-identifier-naming,performance-enum-size)
 */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define NPUD_C_API_VERSION 2

/* The library's NPUD_C_API_VERSION, and its release, such as "1.2.0". */
uint32_t npud_c_api_version(void);
const char* npud_version(void);

/* Errors. Other positive values are gRPC's codes for unexpected failures. Only
 * after NPUD_RUN_FAILED may a job have run. */
typedef int32_t npud_code;
enum {
  NPUD_PENDING = -1, /* Not an error: the job has not ended yet. */
  NPUD_OK = 0,
  NPUD_CANCELLED = 1,
  NPUD_INVALID_ARGUMENT = 3,
  NPUD_QUEUE_TIMEOUT = 4,
  NPUD_NOT_FOUND = 5,
  NPUD_PERMISSION_DENIED = 7,
  NPUD_LIMIT_REACHED = 8,
  NPUD_CONTEXT_EVICTED = 9, /* With NPUD_JOB_ONLY_IF_LOADED. */
  NPUD_RUN_FAILED = 10,
  NPUD_UNSUPPORTED = 12,
  NPUD_DEVICE_SICK = 13,
  NPUD_UNAVAILABLE = 14,
  NPUD_CONTEXT_LOST = 15 /* A pinned context, and its state with it. */
};

/* The cause and fix of this thread's latest error. It lasts until the next. */
const char* npud_last_error(void);

/* ---- Clients ---- */

typedef struct npud_client npud_client;

enum {
  NPUD_CLIENT_NO_RECONNECT = 1,
  NPUD_CLIENT_NO_FAST_PATH = 2,
  NPUD_CLIENT_EXCLUSIVE = 4 /* Has the NPU to itself from its first job on. */
};

typedef struct npud_client_options {
  size_t struct_size;
  const char* socket;      /* By default $NPUD_SOCKET, or the system's npud. */
  const char* share_group; /* By default, contexts are private. */
  const char* label;       /* Names the client in npud's status. */
  int64_t answer_timeout_ms;
  int64_t reconnect_timeout_ms;
  uint64_t flags;
} npud_client_options;

typedef struct npud_device {
  size_t struct_size;
  const char*
      generation; /* "npu1" or "npu2"; empty until npud has opened it. */
  const char* name;
  const char* pci_address;
  const char* state;
  const char* diagnosis; /* Why the state is not "ready". */
  uint32_t columns;
  uint32_t contexts; /* The machine's budget. */
  uint32_t simulated;
  uint32_t copies_buffers;
  /* "default", "low", "medium", "high", "turbo" or "unknown". */
  const char* power_mode;
} npud_device;

/* Once a process has connected, a child of fork() gets NPUD_UNAVAILABLE from
 * every call that needs npud, until it calls exec. */
npud_code npud_connect(const npud_client_options* options,
                       npud_client** client);

/* Asks npud about its device. */
npud_code npud_client_device(const npud_client* client, npud_device* device);

/* Disconnects, even while other threads use the client. Unfinished jobs give
 * NPUD_RUN_FAILED and later calls NPUD_UNAVAILABLE. */
void npud_client_close(npud_client* client);

/* Also disconnects. */
void npud_client_free(npud_client* client);

/* ---- Buffers ---- */

/* Zero-filled, page-aligned memory that the host and the NPU share. It is valid
 * until it is freed, whatever happens to the client or to npud. */
typedef struct npud_buffer npud_buffer;

npud_code npud_allocate(const npud_client* client, size_t size,
                        npud_buffer** buffer);
void* npud_buffer_data(const npud_buffer* buffer);
void npud_buffer_free(npud_buffer* buffer);

/* ---- Kernels ---- */

typedef struct npud_kernel npud_kernel;

enum {
  NPUD_KERNEL_PINNED = 1, /* Its context is never evicted to make room. */
  NPUD_KERNEL_NO_PREFLIGHT = 2,
  NPUD_KERNEL_DPU_SEQUENCE = 4, /* Accepts instructions of no known form. */
  NPUD_KERNEL_SET_OPCODE = 8,
  NPUD_KERNEL_COUNT_WORDS = 16, /* The unit of the instruction count. */
  NPUD_KERNEL_COUNT_BYTES = 32
};

enum {
  NPUD_ACCESS_UNKNOWN = 0,
  NPUD_ACCESS_READ = 1,
  NPUD_ACCESS_WRITE = 2,
  NPUD_ACCESS_READ_WRITE = 3,
  /* The argument does not count as one of the kernel's buffers. It holds the
   * scratchpad's values, and each run takes what is there as it starts. */
  NPUD_ACCESS_SCRATCHPAD = 4
};

typedef struct npud_kernel_options {
  size_t struct_size;
  const char* name; /* By default, the design's first NPU kernel. */
  uint64_t opcode;  /* With NPUD_KERNEL_SET_OPCODE. */
  uint64_t flags;
} npud_kernel_options;

typedef struct npud_kernel_info {
  size_t struct_size;
  const char* name;
  const char* warnings;    /* One to a line. */
  size_t buffer_count;     /* How many the kernel declares. */
  size_t scratchpad_bytes; /* 0 if it has no scratchpad. */
} npud_kernel_info;

/* `design` is an xclbin, a full ELF or a design's folder. `instructions` may be
 * null. Loading checks the files, and takes no context. */
npud_code npud_load(const npud_client* client, const char* design,
                    const char* instructions,
                    const npud_kernel_options* options, npud_kernel** kernel);

/* The same from the files' contents. */
npud_code npud_load_bytes(const npud_client* client, const void* design,
                          size_t design_size, const void* instructions,
                          size_t instructions_size,
                          const npud_kernel_options* options,
                          npud_kernel** kernel);

/* The same kernel and context with other instructions, which are copied. */
npud_code npud_kernel_with_instructions(const npud_kernel* kernel,
                                        const void* instructions, size_t size,
                                        npud_kernel** variant);

npud_code npud_kernel_describe(const npud_kernel* kernel,
                               npud_kernel_info* info);

/* Returns the NPUD_ACCESS_* that the loaded instructions were seen to make to a
 * buffer, and sets `size`, unless null, to the least that is accepted. */
uint32_t npud_kernel_access(const npud_kernel* kernel, size_t index,
                            size_t* size);

/* Waits for the client's jobs, then destroys the kernel's context. Sets
 * `evicted`, unless null, to whether it had one. */
npud_code npud_kernel_evict(const npud_kernel* kernel, int* evicted);

void npud_kernel_free(npud_kernel* kernel);

/* ---- Scratchpad parameters ---- */

/* The names of a scratchpad's words, from mlir-aie's params.txt. */
typedef struct npud_parameters npud_parameters;

typedef struct npud_parameter_value {
  size_t struct_size;
  const char* name;
  double number;    /* It is converted to the parameter's type, */
  uint64_t is_bits; /* unless it is that type's bits already. */
} npud_parameter_value;

/* `kernel` is the name from npud_kernel_info. It may be null unless kernels
 * share words. */
npud_code npud_parameters_load(const char* path, const char* kernel,
                               npud_parameters** parameters);

/* Encodes all of the values into `scratchpad`, which has `size` bytes, or none
 * if one is refused. The other words are left alone. */
npud_code npud_parameters_write(const npud_parameters* parameters,
                                const npud_parameter_value* values,
                                size_t count, void* scratchpad, size_t size);

void npud_parameters_free(npud_parameters* parameters);

/* ---- Jobs ---- */

/* Kernels, buffers and options, bound once and run any number of times. */
typedef struct npud_job npud_job;
/* One run of a job. */
typedef struct npud_future npud_future;

typedef struct npud_range {
  size_t offset;
  size_t size;
} npud_range;

/* The host wrote nothing but `dirty` since the buffer's last run. */
enum { NPUD_ARGUMENT_ONLY_DIRTY = 1 };

typedef struct npud_argument {
  size_t struct_size;
  const npud_buffer* buffer; /* Null leaves a gap. */
  size_t offset;             /* A multiple of 4. */
  size_t size;               /* By default, the rest of the buffer. */
  /* But for NPUD_ACCESS_SCRATCHPAD, the other fields only save flushes. */
  const npud_range* dirty; /* Counted from `offset`. */
  size_t dirty_count;
  uint32_t access;
  uint32_t flags;
} npud_argument;

typedef struct npud_step {
  size_t struct_size;
  const npud_kernel* kernel;
  const npud_argument* arguments; /* The Nth is the kernel's Nth buffer. */
  size_t argument_count;
} npud_step;

enum {
  NPUD_JOB_ALLOW_FAILURE = 1, /* A failed run is NPUD_OK, with its state. */
  NPUD_JOB_ONLY_IF_LOADED = 2,
  NPUD_JOB_FRESH_CONTEXT = 4,
  NPUD_JOB_NO_PREFLIGHT = 8
};

typedef struct npud_job_options {
  size_t struct_size;
  int64_t queue_timeout_ms;
  int64_t run_timeout_ms;
  int32_t priority; /* From -2 to 2. */
  uint32_t flags;
} npud_job_options;

enum {
  NPUD_STATE_COMPLETED = 1, /* The only success. */
  NPUD_STATE_ERROR = 2,
  NPUD_STATE_ABORT = 3,
  NPUD_STATE_TIMEOUT = 4,
  NPUD_STATE_LOST = 5
};
enum {
  NPUD_CONTEXT_USE_CREATED = 1,
  NPUD_CONTEXT_USE_REUSED = 2,
  NPUD_CONTEXT_USE_RELOADED = 3
};
enum { NPUD_BLAME_CERTAIN = 1, NPUD_BLAME_POSSIBLE = 2 };

typedef struct npud_result {
  size_t struct_size;
  const char* detail;   /* Why the state is not NPUD_STATE_COMPLETED. */
  const char* warnings; /* One to a line. */
  int64_t queue_ns;
  int64_t load_ns;
  int64_t sync_ns;
  int64_t npu_ns;
  uint64_t job_id; /* Names it in npud's log; 0 on the fast path. */
  uint32_t state;
  uint32_t context_use;
  uint32_t blame; /* Whether this job caused its timeout or abort. */
  int32_t driver_errno;
  uint32_t simulated;
  uint32_t fast_path;
  /* Its tile state is known to have lasted since the kernel's last run. */
  uint64_t state_kept;
  const char* power_mode; /* As in npud_device. */
} npud_result;

#define NPUD_FOREVER (-1)

/* Several steps are a chain: they run in order, up to the first that fails, and
 * may be of several designs. The job keeps its kernels and buffers alive. npud
 * checks them when it runs. */
npud_code npud_job_create(const npud_step* steps, size_t step_count,
                          const npud_job_options* options, npud_job** job);

/* Queues the job. The run's errors come from the future. */
npud_code npud_job_submit(const npud_job* job, npud_future** future);

/* Submits and waits, in one call. It sets `future` only if it returns
 * NPUD_PENDING, so with NPUD_FOREVER that may be null. So may `result`. */
npud_code npud_job_run(const npud_job* job, int64_t timeout_ms,
                       npud_result* result, npud_future** future);

void npud_job_free(npud_job* job);

/* Returns the run's outcome, as often as it is asked, or NPUD_PENDING after
 * `timeout_ms`. Signals do not end the wait. `result` may be null. */
npud_code npud_future_wait(const npud_future* future, int64_t timeout_ms,
                           npud_result* result);

/* Withdraws the run if it is still queued; it then gives NPUD_CANCELLED. */
void npud_future_cancel(const npud_future* future);

/* Leaves an unfinished run to go on. */
void npud_future_free(npud_future* future);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming,performance-enum-size) */

#endif /* NPUD_NPUD_C_H_ */
