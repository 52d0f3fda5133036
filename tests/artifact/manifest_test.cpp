#include "artifact/manifest_json.h"
#include "artifact/sample.h"
#include "artifact/validate.h"
#include "base/helpers.h"

namespace modelc::artifact {
namespace {

using test::FailsWith;

auto validating(const std::function<void(Manifest&)>& spoil) {
  return [spoil] {
    Manifest manifest = test::sample_manifest();
    manifest.sections = {{"code", 64, 10, ""}, {"weights", 128, 64, ""}, {"self_test", 192, 4, ""}};
    spoil(manifest);
    validate(manifest, 196);
  };
}

Argument& argument_of(Manifest& manifest, int index) { return manifest.stages[0].launches[0].arguments[index]; }

TEST(Validate, AcceptsTheSample) {
  EXPECT_NO_THROW(validating([](Manifest&) {})());
}

TEST(Validate, WantsSectionsToFillTheFile) {
  EXPECT_THAT(validating([](Manifest& m) { m.sections[1].offset = 64; }), FailsWith("'weights' is out of place"));
  EXPECT_THAT(validating([](Manifest& m) { m.sections[0].bytes = INT64_MAX; }), FailsWith("'code' is out of place"));
  EXPECT_THAT(validating([](Manifest& m) { m.sections[2].bytes = 3; }), FailsWith("end at byte 195"));
  EXPECT_THAT(validating([](Manifest& m) { m.sections[1].name = "code"; }), FailsWith("no name of its own"));
}

TEST(Validate, ResolvesEveryName) {
  EXPECT_THAT(validating([](Manifest& m) { m.stages[0].code_section = ""; }), FailsWith("no section ''"));
  EXPECT_THAT(validating([](Manifest& m) { m.self_test->section = "x"; }), FailsWith("no section 'x'"));
  EXPECT_THAT(validating([](Manifest& m) { m.interface.inputs[0].buffer = "x"; }), FailsWith("no buffer 'x'"));
  EXPECT_THAT(validating([](Manifest& m) { m.interface.warped_buffer = "x"; }), FailsWith("no buffer 'x'"));
  EXPECT_THAT(validating([](Manifest& m) { argument_of(m, 0).buffer = "x"; }), FailsWith("no buffer 'x'"));
  EXPECT_THAT(validating([](Manifest& m) { m.buffers[3].name = "out"; }), FailsWith("two buffers"));
}

TEST(Validate, KeepsImagesInsideTheirSection) {
  const auto with_images = [](const std::vector<Image>& images, int64_t used = 0) {
    return [=] {
      Manifest manifest = test::sample_manifest();
      manifest.sections = {{"code", 64, 10, ""}, {"weights", 128, 64, ""}, {"self_test", 192, 4, ""}};
      manifest.stages[0].images = images;
      manifest.stages[0].images_section = "weights";
      argument_of(manifest, 1) = {Argument::Space::Image, "", used};
      validate(manifest, 196);
    };
  };
  const Image first{DType::F16, {2, 2}, 0};
  EXPECT_NO_THROW(with_images({first, {DType::F32, {2, 1}, 32}}, 1)());
  EXPECT_THAT(with_images({first}, 1), FailsWith("'k0' points outside"));
  EXPECT_THAT(with_images({first, {DType::F32, {2, 1}, 33}}), FailsWith("out of place"));
  EXPECT_THAT(with_images({first, first}), FailsWith("out of place"));
  EXPECT_THAT(with_images({{DType::U8, {2, 2}}}), FailsWith("impossible image"));
  EXPECT_THAT(with_images({{DType::F32, {INT32_MAX, INT32_MAX}}}), FailsWith("impossible image"));
}

TEST(Validate, KeepsArgumentsInsideTheirMemory) {
  EXPECT_THAT(validating([](Manifest& m) { argument_of(m, 0).offset = 1; }), FailsWith("'k0' points outside"));
  EXPECT_THAT(validating([](Manifest& m) { argument_of(m, 1).offset = 129; }), FailsWith("'k0' points outside"));
  EXPECT_THAT(validating([](Manifest& m) { argument_of(m, 2).offset = 65; }), FailsWith("'k0' points outside"));
  EXPECT_THAT(validating([](Manifest& m) { m.stages[0].weights_section = ""; }), FailsWith("'k0' points outside"));
  EXPECT_THAT(validating([](Manifest& m) { m.stages[0].phase = Phase::Policy; }), FailsWith("outside the warp"));
}

TEST(Validate, KeepsMappedMatricesInsideTheArena) {
  const auto mapping = [](const MappedMatrix& matrix, const char* target = "cuda", int64_t offset = 64) {
    return validating([=](Manifest& m) {
      m.stages[0].target = target;
      m.stages[0].launches[0].matrices = {matrix};
      argument_of(m, 1).offset = offset;
    });
  };
  EXPECT_NO_THROW(mapping({1, 4, 8})());
  EXPECT_THAT(mapping({1, 4, 8}, "cpu"), FailsWith("impossible matrix"));
  EXPECT_THAT(mapping({1, 4, 8}, "cuda", 8), FailsWith("impossible matrix"));
  for (const MappedMatrix& matrix :
       {MappedMatrix{1, 5, 8}, {1, 4, 4}, {1, 0, 8}, {1, 4, 0}, {2, 1, 8}, {3, 1, 8}, {1, INT32_MAX, INT32_MAX - 7}}) {
    EXPECT_THAT(mapping(matrix), FailsWith("'k0' has an impossible matrix"));
  }
}

TEST(Validate, WantsBandsThatFitTogether) {
  const auto with_bands = [](const Bands& writer, const Bands& reader, int64_t reader_shift = 0) {
    return [=] {
      Manifest manifest = test::sample_manifest();
      manifest.sections = {{"code", 64, 10, ""}, {"weights", 128, 64, ""}, {"self_test", 192, 4, ""}};
      std::vector<Launch>& launches = manifest.stages[0].launches;
      launches[0].tasks = 4;
      launches.push_back(launches[0]);
      launches[0].bands = writer;
      launches[1].bands = reader;
      launches[1].arguments[1].offset += reader_shift;
      validate(manifest, 196);
    };
  };
  const Bands writer{1, 2, std::nullopt, Strip{1, 60, 40, 0, 40}};
  const Bands reader{2, 2, Strip{1, 120, 60, 8, 76}};
  EXPECT_NO_THROW(with_bands(writer, reader)());
  EXPECT_THAT(with_bands(writer, {}), FailsWith("do not fit those before it"));
  EXPECT_THAT(with_bands({}, reader), FailsWith("do not fit those before it"));
  EXPECT_THAT(with_bands(writer, reader, -64), FailsWith("do not fit those before it"));
  EXPECT_THAT(with_bands({}, writer), FailsWith("nothing reads the bands"));
  EXPECT_THAT(with_bands({1, 2, std::nullopt, Strip{1, 60, 20, 0, 20}}, reader), FailsWith("do not cover its result"));
  for (const Bands& impossible :
       {Bands{0, 2, reader.read}, Bands{3, 1, reader.read}, Bands{2, 2, Strip{9, 120, 60}},
        Bands{2, 2, Strip{2, 120, 60}}, Bands{2, 2, Strip{1, 120, INT64_MAX}}, Bands{2, 2, Strip{1, 129, 60}}}) {
    EXPECT_THAT(with_bands(writer, impossible), FailsWith("impossible bands"));
  }
}

TEST(Validate, ChecksTypesAndSizes) {
  EXPECT_THAT(validating([](Manifest& m) { m.buffers[1].type.shape = {2}; }), FailsWith("not float32[3, 3]"));
  EXPECT_THAT(validating([](Manifest& m) { m.buffers[5].ring->axis = 2; }), FailsWith("no axis 2"));
  EXPECT_THAT(validating([](Manifest& m) { m.buffers[5].ring->head = "in"; }), FailsWith("not int32[1]"));
  EXPECT_THAT(validating([](Manifest& m) { m.interface.outputs[0].buffer = "ring"; }), FailsWith("not be a ring"));
  EXPECT_THAT(validating([](Manifest& m) { m.buffers[3].type.dtype = DType::F16; }), FailsWith("float16"));
  EXPECT_THAT(validating([](Manifest& m) { m.buffers[3].type.shape = {1LL << 40}; }), FailsWith("take more than"));
  EXPECT_THAT(validating([](Manifest& m) { m.stages[0].arena_bytes = INT64_MAX; }), FailsWith("takes more than"));
  EXPECT_THAT(validating([](Manifest& m) { m.self_test->steps = 0; }), FailsWith("0 steps"));
  EXPECT_THAT(validating([](Manifest& m) { m.self_test->camera = {}; }), FailsWith("0x0"));
}

TEST(ManifestJson, NamesAValueOfTheWrongType) {
  const auto parsing = [](const std::string& text) { return [=] { manifest_from_json(text); }; };
  EXPECT_THAT(parsing("{"), FailsWith("not a JSON object"));
  EXPECT_THAT(parsing(R"({"buffers": 3})"), FailsWith("\"buffers\" is not an array"));
  EXPECT_THAT(parsing(R"({"buffers": [{"dtype": "real"}]})"), FailsWith("\"dtype\""));
  EXPECT_THAT(parsing(R"({"stages": [{"phase": "later"}]})"), FailsWith("\"phase\""));
  EXPECT_THAT(parsing(R"({"stages": [{"arena_bytes": -1}]})"), FailsWith("\"arena_bytes\""));
  EXPECT_THAT(parsing(R"({"interface": {"frame_skip": 4294967297}})"), FailsWith("\"frame_skip\""));
  EXPECT_THAT(parsing(R"({"buffers":)" + std::string(100000, '[') + std::string(100000, ']') + "}"),
              FailsWith("\"buffers\" is not an object"));
}

TEST(ManifestJson, WritesNamesThatAreNotUtf8) {
  Manifest manifest;
  manifest.provenance.cpu = "a\xff";
  EXPECT_EQ(manifest_from_json(manifest_to_json(manifest)).provenance.cpu, "a\xef\xbf\xbd");
}

}  // namespace
}  // namespace modelc::artifact
