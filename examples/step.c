// Runs one step of any artifact on grey frames and zero inputs, and prints the first value of each output and slice.
//   cc step.c $(pkg-config --cflags --libs modelc) -o step && ./step driving.mdlc
#include <modelc/modelc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kWidth = 1344, kHeight = 760 };

static unsigned char pixels[kWidth * kHeight * 3 / 2];

static void check(modelc_status status) {
  if (status == MODELC_OK) return;
  fprintf(stderr, "%s\n", modelc_last_error());
  exit(1);
}

static void* zeroed(size_t bytes) {
  void* memory = calloc(bytes + 1, 1);
  if (memory == NULL) abort();
  return memory;
}

static void print_output(const modelc_tensor_info* info, const float* values) {
  if (info->dtype != MODELC_FLOAT32 || info->bytes == 0) return;
  printf("%s %g\n", info->name, values[0]);
  for (size_t i = 0; i < info->slice_count; ++i) {
    const modelc_slice* slice = &info->slices[i];
    if (slice->start < slice->stop) printf("%s.%s %g\n", info->name, slice->name, values[slice->start]);
  }
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s ARTIFACT\n", argv[0]);
    return 2;
  }
  modelc_model* model = NULL;
  check(modelc_open(argv[1], NULL, &model));

  memset(pixels, 128, sizeof pixels);
  const modelc_frame frame = {.struct_size = sizeof frame,
                              .data = pixels,
                              .bytes = sizeof pixels,
                              .width = kWidth,
                              .height = kHeight,
                              .stride = kWidth,
                              .uv_offset = kWidth * kHeight,
                              .matrix = {1, 0, 0, 0, 1, 0, 0, 0, 1}};
  const modelc_frame frames[2] = {frame, frame};

  const size_t input_count = modelc_input_count(model);
  modelc_input* inputs = zeroed(input_count * sizeof *inputs);
  for (size_t i = 0; i < input_count; ++i) {
    const modelc_tensor_info* info = modelc_input_info(model, i);
    if (!info->optional) inputs[i] = (modelc_input){zeroed(info->bytes), info->bytes};
  }
  const size_t output_count = modelc_output_count(model);
  modelc_output* outputs = zeroed(output_count * sizeof *outputs);
  for (size_t i = 0; i < output_count; ++i) {
    const size_t bytes = modelc_output_info(model, i)->bytes;
    outputs[i] = (modelc_output){zeroed(bytes), bytes};
  }

  check(modelc_step(model, frames, modelc_frame_count(model), inputs, input_count, outputs, output_count));
  for (size_t i = 0; i < output_count; ++i) print_output(modelc_output_info(model, i), outputs[i].data);

  for (size_t i = 0; i < input_count; ++i) free((void*)inputs[i].data);
  for (size_t i = 0; i < output_count; ++i) free(outputs[i].data);
  free(inputs);
  free(outputs);
  modelc_close(model);
  return 0;
}
