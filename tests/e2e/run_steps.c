// Runs an artifact through libmodelc alone, where Python cannot: on another architecture, or with malloc counted.
//
// usage: run_steps ARTIFACT WIDTH HEIGHT FRAME_BYTES STEPS
// For each step it reads every frame with its matrix and then every input that is not optional, and writes every
// output. It ends by printing how many allocations the steps made, and by running the artifact's self-test.
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "modelc/modelc.h"

enum { kMostPorts = 16 };

static atomic_long allocations;

// glibc's own entry points, behind the names that this program takes over.
void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t bytes);
void* __libc_realloc(void* old, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

static void* counted(void* memory) {
  ++allocations;
  return memory;
}

void* malloc(size_t bytes) { return counted(__libc_malloc(bytes)); }
void* calloc(size_t count, size_t bytes) { return counted(__libc_calloc(count, bytes)); }
void* realloc(void* old, size_t bytes) { return counted(__libc_realloc(old, bytes)); }
void* aligned_alloc(size_t alignment, size_t bytes) { return counted(__libc_memalign(alignment, bytes)); }
int posix_memalign(void** memory, size_t alignment, size_t bytes) {
  *memory = aligned_alloc(alignment, bytes);
  return *memory == NULL;
}

static void require(int condition, const char* message) {
  if (condition) return;
  fprintf(stderr, "run_steps: %s\n", message);
  exit(1);
}

static void check(modelc_status status) { require(status == MODELC_OK, modelc_last_error()); }

static void read_into(const void* data, size_t bytes) {
  require(fread((void*)data, 1, bytes, stdin) == bytes, "the input ends early");
}

int main(int argc, char** argv) {
  require(argc == 6, "usage: run_steps ARTIFACT WIDTH HEIGHT FRAME_BYTES STEPS");
  const modelc_options options = {.struct_size = sizeof options, .threads = 2};
  modelc_model* model = NULL;
  check(modelc_open(argv[1], &options, &model));

  const size_t frame_count = modelc_frame_count(model);
  const size_t input_count = modelc_input_count(model);
  const size_t output_count = modelc_output_count(model);
  require(input_count <= kMostPorts && output_count <= kMostPorts, "too many inputs or outputs");
  modelc_frame frames[kMostPorts] = {0};
  modelc_input inputs[kMostPorts] = {0};
  modelc_output outputs[kMostPorts] = {0};
  for (size_t i = 0; i < frame_count; ++i) {
    const size_t bytes = (size_t)atol(argv[4]);
    frames[i] = (modelc_frame){sizeof frames[i], malloc(bytes), bytes, .width = atoi(argv[2]), .height = atoi(argv[3])};
  }
  for (size_t i = 0; i < input_count; ++i) {
    const modelc_tensor_info* info = modelc_input_info(model, i);
    if (!info->optional) inputs[i] = (modelc_input){malloc(info->bytes), info->bytes};
  }
  for (size_t i = 0; i < output_count; ++i) {
    const size_t bytes = modelc_output_info(model, i)->bytes;
    outputs[i] = (modelc_output){malloc(bytes), bytes};
  }

  const long before_steps = allocations;
  long in_steps = 0;
  for (int step = atoi(argv[5]); step > 0; --step) {
    for (size_t i = 0; i < frame_count; ++i) {
      read_into(frames[i].data, frames[i].bytes);
      read_into(frames[i].matrix, sizeof frames[i].matrix);
    }
    for (size_t i = 0; i < input_count; ++i) {
      if (inputs[i].data != NULL) read_into(inputs[i].data, inputs[i].bytes);
    }
    const long before = allocations;
    check(modelc_step(model, frames, frame_count, inputs, input_count, outputs, output_count));
    in_steps += allocations - before;
    for (size_t i = 0; i < output_count; ++i) fwrite(outputs[i].data, 1, outputs[i].bytes, stdout);
  }
  fprintf(stderr, "allocations: %ld before the steps, %ld in them\n", before_steps, in_steps);
  check(modelc_verify(model));
  modelc_close(model);
  return 0;
}
