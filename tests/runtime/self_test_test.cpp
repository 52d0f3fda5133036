#include "runtime/self_test.h"

#include <cmath>

#include "base/hash.h"
#include "runtime/toy.h"

namespace modelc::runtime {
namespace {

using namespace modelc::test;

// Stored self-tests start from these values, so a change here needs a new format version.
TEST(MadeUpStep, NeverChanges) {
  artifact::Manifest manifest = toy_manifest();
  Hasher hasher;
  for (const DType dtype : {DType::F32, DType::F64, DType::U8, DType::I64, DType::Bool}) {
    manifest.buffers[5].type.dtype = dtype;
    manifest.buffers[2].type.shape = dtype == DType::F32 ? Shape{2, 6, 8, 16} : Shape{1, 600};
    const StepData data = made_up_step(manifest, {64, 48}, 3);
    EXPECT_FALSE(data.inputs[1]);
    hasher.add(data.frames[0].pixels);
    hasher.add(std::as_bytes(std::span(data.frames[0].matrix)));
    hasher.add(data.inputs[0]->bytes());
  }
  EXPECT_EQ(to_hex(hasher.value()), "afc7bcc3497f1685");
}

TEST(SelfTest, SamplesAllOfALargeOutputAndEveryChannel) {
  std::vector<int32_t> indices(4096 * 8);
  for (size_t i = 0; i < indices.size(); ++i) indices[i] = static_cast<int32_t>(i);
  const std::vector<std::byte> bytes = sample_outputs({{Tensor::of({DType::I32, {4096, 8}}, indices)}});
  const Tensor sample = Tensor::of({DType::I32, {4096}}, bytes);
  for (int64_t i = 0; i < 4096; ++i) ASSERT_EQ(sample.int_at(i), 8 * i + i % 8);
}

TEST(SelfTest, AllowsOnlyTheToleranceAndNoStrayNaN) {
  const TemporaryDirectory directory;
  const ToyOptions toy = self_tested_toy();
  Model model((artifact::Reader(write_toy(directory.file("toy"), toy))));
  const auto expecting_times = [&](float factor) {
    return [&, factor] {
      Tensor expected = Tensor::of({DType::F32, {4}}, toy.self_test);
      for (int i = 0; i < 4; ++i) expected.mutable_data<float>()[i] *= factor;
      repeat_self_test(model, expected.bytes());
    };
  };
  EXPECT_NO_THROW(expecting_times(1.00005F)());
  EXPECT_THAT(expecting_times(1.0002F), FailsWith("'model' is off by 0.0002"));
  EXPECT_THAT(expecting_times(NAN), FailsWith("off by inf"));
  EXPECT_THAT([&] { repeat_self_test(model, {}); }, FailsWith("does not fit"));
}

}  // namespace
}  // namespace modelc::runtime
