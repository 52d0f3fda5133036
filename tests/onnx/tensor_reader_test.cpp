#include <filesystem>
#include <fstream>

#include "base/error.h"
#include "base/temporary_directory.h"
#include "graph/constants.h"
#include "onnx/model_text.h"

namespace modelc::onnx::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::string model_of_tensor(const Shape& shape, int type, const std::string& data) {
  return model(initializer("w", shape, type, data) + output("w"));
}

TEST(TensorReader, Float16WeightsStayInTheFile) {
  const MappedFile file = in_memory(model_of_tensor({2}, kFloat16, field(9, raw<uint16_t>({0x3c00, 0xc100}))));
  const Network network = import_network(file);
  const Tensor& stored = ir::constant_storage(network.graph, network.graph.outputs[0].value);
  EXPECT_EQ(stored.dtype(), DType::F16);
  EXPECT_TRUE(stored.bytes().data() > file.data.get() && stored.bytes().data() < file.data.get() + file.size);
  EXPECT_TRUE(network.has_float16_weights);
  EXPECT_THAT(compute(network), ElementsAre(1, -2.5));
}

TEST(TensorReader, ReadsTypedFieldsPackedOrNot) {
  const auto values = [](int type, const std::string& data) { return compute(load(model_of_tensor({2}, type, data))); };
  EXPECT_THAT(values(kFloat, field(4, raw<float>({1.5, -2}))), ElementsAre(1.5, -2));
  EXPECT_THAT(values(kInt32, field(5, -7) + field(5, 300)), ElementsAre(-7, 300));
  EXPECT_THAT(values(kInt64, field(7, "\x05\x81\x01")), ElementsAre(5, 129));
  EXPECT_THAT(values(kFloat16, field(5, 0x3c00) + field(5, 0x4000)), ElementsAre(1, 2));
  EXPECT_THAT(values(kBFloat16, field(5, 0x3f80) + field(5, 0xc000)), ElementsAre(1, -2));
  EXPECT_THAT(values(kBool, field(9, raw<uint8_t>({0, 255}))), ElementsAre(0, 1));
}

TEST(TensorReader, RefusesDataThatDoesNotFit) {
  EXPECT_THAT(refusal(model_of_tensor({3}, kFloat, field(9, raw<float>({1, 2})))),
              HasSubstr("initializer 'w': float32[3] needs 12 bytes of data, but has 8"));
  EXPECT_THAT(refusal(model_of_tensor({1}, kInt64, "")), HasSubstr("needs 8 bytes of data, but has 0"));
  EXPECT_THAT(refusal(model_of_tensor({-1}, kFloat, "")), HasSubstr("negative dimension"));
  EXPECT_THAT(refusal(model_of_tensor({1 << 30, 1 << 30, 1 << 30}, kFloat, "")), HasSubstr("too large"));
  EXPECT_THAT(refusal(model_of_tensor({1}, kString, "")), HasSubstr("element type string is not supported"));
}

class ExternalData : public testing::Test {
 protected:
  ExternalData() {
    std::filesystem::create_directories(at("model/data"));
    std::ofstream(at("model/data/w.bin")) << raw<float>({1, 2, 3});
    std::ofstream(at("outside.bin")) << raw<float>({4, 5, 6});
  }

  std::string at(const std::string& name) const { return folder_.path() + "/" + name; }

  Network import_from(const std::string& location, const std::string& offset = "4") const {
    const auto entry = [](const std::string& key, const std::string& value) {
      return field(13, field(1, key) + field(2, value));
    };
    std::ofstream(at("model/m.onnx")) << model_of_tensor(
        {2}, kFloat, entry("location", location) + entry("offset", offset) + field(14, 1));
    return import_network(at("model/m.onnx"));
  }

  void expect_refusal(const std::string& location, const std::string& offset, const std::string& cause) const {
    EXPECT_THAT([&] { import_from(location, offset); },
                ThrowsMessage<Error>(AllOf(HasSubstr("m.onnx: "), HasSubstr(cause))));
  }

 private:
  TemporaryDirectory folder_;
};

TEST_F(ExternalData, IsReadAndHashed) {
  const Network network = import_from("data/w.bin");
  EXPECT_THAT(compute(network), ElementsAre(2, 3));
  std::ofstream(at("model/data/w.bin")) << raw<float>({1, 2, 4});
  EXPECT_NE(import_from("data/w.bin").file_hash, network.file_hash);
}

TEST_F(ExternalData, MustLieInsideTheModelsFolder) {
  std::filesystem::create_symlink(at("outside.bin"), at("model/link.bin"));
  for (const std::string& location : Names{"../outside.bin", "data/../../outside.bin", at("outside.bin"), "link.bin"}) {
    expect_refusal(location, "0", "outside the model's folder");
  }
}

TEST_F(ExternalData, MustBeWhole) {
  expect_refusal("data/w.bin", "8", "cut short");
  expect_refusal("data/w.bin", "-4", "offset '-4'");
  expect_refusal("data/none.bin", "0", "missing");
  expect_refusal("data", "0", "not a file");
  std::ofstream(at("model/pointer.bin")) << "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 12\n";
  expect_refusal("pointer.bin", "0", "git lfs pull");
}

}  // namespace
}  // namespace modelc::onnx::test
