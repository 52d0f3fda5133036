#include "cli/run_command.h"

#include <cmath>

#include "cli/arrays.h"
#include "cli/npz_reader.h"
#include "runtime/toy.h"

namespace modelc::cli {
namespace {

using namespace modelc::test;

class RunCommandTest : public testing::Test {
 protected:
  std::vector<Floats> run(bool compressed = false) {
    write_npz(options.inputs, arrays, compressed);
    run_command(options);
    NpzArray array = *NpzReader(options.outputs).open("model");
    std::vector<Floats> rows(array.type().shape[0]);
    for (Floats& row : rows) {
      const Tensor tensor = array.next_row();
      EXPECT_EQ(tensor.type(), (TensorType{DType::F32, {1, 4}}));
      std::copy_n(tensor.data<float>(), 4, row.begin());
    }
    return rows;
  }

  // The message of a run that must fail and leave the old output alone.
  std::string failure() {
    directory.write("out.npz", "old");
    try {
      run_command(options);
    } catch (const Error& error) {
      EXPECT_EQ(content_of(options.outputs), "old");
      return error.what();
    }
    return "";
  }

  std::string failure_with(const std::string& name, const std::string& content) {
    NpyFiles changed = arrays;
    changed[name] = content;
    write_npz(options.inputs, changed);
    return failure();
  }

  static auto Says(const auto&... parts) {
    return testing::AllOf(testing::HasSubstr("in.npz"), testing::HasSubstr(parts)...);
  }

  TemporaryDirectory directory;
  RunOptions options{{write_toy(directory.file("toy.mdlc"))}, directory.file("in.npz"), directory.file("out.npz")};
  NpyFiles arrays = {{"frame", npy_of("|u1", "(2, 12)", std::vector<uint8_t>(24, 10))},
                     {"tfm", npy_of("<f4", "(2, 3, 3)", std::vector<float>(18))},
                     {"gain", npy_of<float>("<f4", "(2, 1, 2, 2)", {1, 2, 3, 4, 5, 6, 7, 8})}};
  const std::vector<Floats> expected = {{11, 14, 22, 32}, {26, 36, 60, 96}};
};

TEST_F(RunCommandTest, RunsEveryStepCompressedOrNot) {
  EXPECT_EQ(run(), expected);
  EXPECT_EQ(run(true), expected);
}

TEST_F(RunCommandTest, TakesBigEndianFloat64InFortranOrderWithoutUnitAxes) {
  arrays["gain"] = npy_of<double>(">f8", "(2, 2, 2)", {1, 5, 3, 7, 2, 6, 4, 8}, true);
  EXPECT_EQ(run(true), expected);
}

TEST_F(RunCommandTest, TakesPaddedFramesOfAnotherCamera) {
  options.model.camera = {6, 4};
  for (const int64_t bytes : {camera_copy_bytes({6, 4}), camera_buffer_bytes({6, 4})}) {
    arrays["frame"] = npy_of("|u1", fmt::format("(2, {})", bytes), std::vector<uint8_t>(2 * bytes, 10));
    EXPECT_EQ(run(), expected);
  }
}

TEST_F(RunCommandTest, UsesAnOptionalArrayAndIgnoresOthers) {
  arrays["notes"] = "not an array at all";
  arrays["carry"] = npy_of("<i8", "(2, 4)", std::vector<int64_t>(8, 100));
  EXPECT_EQ(run(), (std::vector<Floats>{{111, 114, 122, 132}, {115, 122, 138, 164}}));
}

TEST_F(RunCommandTest, NoStepsGiveEmptyArrays) {
  arrays = {{"frame", npy_of<uint8_t>("|u1", "(0, 12)", {})},
            {"tfm", npy_of<float>("<f4", "(0, 3, 3)", {})},
            {"gain", npy_of<float>("<f4", "(0, 2, 2)", {})}};
  EXPECT_THAT(run(), testing::IsEmpty());
}

TEST_F(RunCommandTest, NamesAWrongArray) {
  const auto floats = [](const char* shape, size_t count) { return npy_of("<f4", shape, std::vector<float>(count)); };
  EXPECT_THAT(failure_with("gain", floats("(3, 2, 2)", 12)), Says("'gain' has 3 steps", "'frame' has 2"));
  EXPECT_THAT(failure_with("gain", floats("(2, 4)", 8)), Says("'gain' has shape [2, 4]", "[1, 2, 2]"));
  EXPECT_THAT(failure_with("gain", floats("()", 1)), Says("'gain'", "scalar"));
  EXPECT_THAT(failure_with("tfm", floats("(3, 3)", 9)), Says("'tfm' has shape [3, 3]", "axis of steps"));
  EXPECT_THAT(failure_with("frame", floats("(2, 12)", 24)), Says("'frame' is float32[2, 12]", "uint8"));
  EXPECT_THAT(failure_with("frame", npy_of("|u1", "(2, 11)", std::vector<uint8_t>(22))),
              Says("'frame'", "11 bytes", "12 (packed)", "--camera"));
  EXPECT_THAT(failure_with("gain", npy_of<float>("<f4", "(2, 2, 2)", {0, 0, 0, 0, 0, NAN, 0, 0})),
              Says("step 1", "input 'gain' is not finite"));
  EXPECT_THAT(failure_with("gain", npy_of("<f4", "(2, 2, 2)", std::vector<float>(8, 3e38F))),
              Says("step 0", "output 'model' is not finite"));
}

TEST_F(RunCommandTest, ListsAllThatIsMissing) {
  write_npz(options.inputs, {{"frame", arrays["frame"]}});
  EXPECT_THAT(failure(), Says("missing 'tfm', 'gain'", "has 'frame'"));
}

TEST_F(RunCommandTest, RefusesADamagedFile) {
  std::string content = content_of(write_npz(options.inputs, arrays));
  directory.write("in.npz", content.substr(0, content.size() / 2));
  EXPECT_THAT(failure(), Says("cut short"));
  content[content.find(std::string(24, 10))] = 11;
  directory.write("in.npz", content);
  EXPECT_THAT(failure(), Says("'frame'", "damaged", "CRC"));
}

TEST_F(RunCommandTest, NeverReplacesWhatItReads) {
  write_npz(options.inputs, arrays);
  for (const char* name : {"./in.npz", "./toy.mdlc"}) {
    options.outputs = directory.file(name);
    EXPECT_THAT([&] { run_command(options); }, FailsWith(name, "would replace"));
  }
}

TEST_F(RunCommandTest, AFullDiskLeavesTheOldOutput) {
  constexpr size_t kSteps = 10000;
  const auto shape = [&](const char* rest) { return fmt::format("({}, {})", kSteps, rest); };
  write_npz(options.inputs, {{"frame", npy_of("|u1", shape("12"), std::vector<uint8_t>(kSteps * 12))},
                             {"tfm", npy_of("<f4", shape("3, 3"), std::vector<float>(kSteps * 9))},
                             {"gain", npy_of("<f4", shape("2, 2"), std::vector<float>(kSteps * 4))}});
  const FileSizeLimit limit(kSteps * 15);
  EXPECT_THAT(failure(), testing::HasSubstr("out.npz: cannot write"));
}

}  // namespace
}  // namespace modelc::cli
