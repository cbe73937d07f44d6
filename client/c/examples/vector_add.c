/* Adds two vectors on the NPU: vector_add DESIGN */

#include <npud/npud_c.h>
#include <stdio.h>
#include <stdlib.h>

enum { kCount = 128 * 128 };

static void Check(npud_code code) {
  if (code == NPUD_OK) return;
  fprintf(stderr, "%s\n", npud_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  npud_client* client = NULL;
  npud_kernel* kernel = NULL;
  Check(npud_connect(NULL, &client));
  Check(npud_load(client, argc > 1 ? argv[1] : ".", NULL, NULL, &kernel));

  npud_buffer* buffers[3];
  npud_argument arguments[3];
  for (int i = 0; i < 3; ++i) {
    Check(npud_allocate(client, kCount * sizeof(float), &buffers[i]));
    arguments[i] = (npud_argument){sizeof(npud_argument), .buffer = buffers[i]};
  }
  float* a = npud_buffer_data(buffers[0]);
  float* b = npud_buffer_data(buffers[1]);
  const float* sum = npud_buffer_data(buffers[2]);
  for (int i = 0; i < kCount; ++i) {
    a[i] = (float)i;
    b[i] = 0.5F;
  }

  const npud_step step = {sizeof step, kernel, arguments, 3};
  npud_job* job = NULL;
  npud_result result = {.struct_size = sizeof result};
  Check(npud_job_create(&step, 1, NULL, &job));
  Check(npud_job_run(job, NPUD_FOREVER, &result, NULL));
  printf("sum[100] = %g%s\n", sum[100], result.simulated ? " (simulated)" : "");

  npud_job_free(job);
  for (int i = 0; i < 3; ++i) npud_buffer_free(buffers[i]);
  npud_kernel_free(kernel);
  npud_client_free(client);
  return 0;
}
