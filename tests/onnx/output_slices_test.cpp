#include "onnx/output_slices.h"

#include "base/error.h"
#include "onnx/model_text.h"

namespace modelc::onnx::test {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

// Python's pickle.dumps() of the dict in the first test, in protocols 2 and 4.
constexpr std::string_view kProtocol2 =
    "gAJ9cQAoWAQAAABwbGFucQFjX19idWlsdGluX18Kc2xpY2UKcQJLAE3eA06HcQNScQRYAwAAAGJp\n"
    "Z3EFaAJNLAFKcBEBAE6HcQZScQdYDAAAAGhpZGRlbl9zdGF0ZXEIaAJNYxdK/////06HcQlScQpY\n"
    "AwAAAHBhZHELaAJK/v///05Oh3EMUnENdS4=\n";
constexpr std::string_view kProtocol4 =
    "gASVcQAAAAAAAAB9lCiMBHBsYW6UjAhidWlsdGluc5SMBXNsaWNllJOUSwBN3gNOh5RSlIwDYmln\n"
    "lGgETSwBSnARAQBOh5RSlIwMaGlkZGVuX3N0YXRllGgETWMXSv////9Oh5RSlIwDcGFklGgESv7/\n"
    "//9OToeUUpR1Lg==\n";

std::vector<PythonSlice> slices_in(std::string_view base64) { return unpickle_slices(decode_base64(base64)); }

TEST(OutputSlices, ReadsWhatPythonWrites) {
  const std::vector<PythonSlice> expected{
      {"plan", 0, 990}, {"big", 300, 70000}, {"hidden_state", 5987, -1}, {"pad", -2, {}}};
  EXPECT_EQ(slices_in(kProtocol2), expected);
  EXPECT_EQ(slices_in(kProtocol4), expected);
  EXPECT_THAT(slices_in("gASVKwAAAAAAAAB9lIwBYZSMCGJ1aWx0aW5zlIwFc2xpY2WUk5ROigYAAAAAAAFOh5RSlHMu"),
              ElementsAre(PythonSlice{"a", {}, int64_t{1} << 40}));
  EXPECT_TRUE(slices_in("gAR9lC4=").empty());
}

TEST(OutputSlices, RefusesEveryOtherObject) {
  const auto expect_refusal = [](std::string_view base64, const char* cause) {
    EXPECT_THAT([&] { slices_in(base64); }, ThrowsMessage<Error>(HasSubstr(cause)));
  };
  // [1]
  expect_refusal("gASVBgAAAAAAAABdlEsBYS4=", "opcode 0x5d");
  // {'a': 1}
  expect_refusal("gASVCgAAAAAAAAB9lIwBYZRLAXMu", "expected a slice");
  // {'a': slice(0, 4, 2)}
  expect_refusal("gASVJwAAAAAAAAB9lIwBYZSMCGJ1aWx0aW5zlIwFc2xpY2WUk5RLAEsESwKHlFKUcy4=", "step 2");
  // {'a': range(3)}
  expect_refusal("gASVJwAAAAAAAAB9lIwBYZSMCGJ1aWx0aW5zlIwFcmFuZ2WUk5RLAEsDSwGHlFKUcy4=",
                 "asks for 'range' of 'builtins'");
  // {1: slice(1, 2)}
  expect_refusal("gASVJAAAAAAAAAB9lEsBjAhidWlsdGluc5SMBXNsaWNllJOUSwFLAk6HlFKUcy4=", "expected a name");
  // {'a': {'b': slice(1, 2)}}
  expect_refusal("gASVLQAAAAAAAAB9lIwBYZR9lIwBYpSMCGJ1aWx0aW5zlIwFc2xpY2WUk5RLAUsCToeUUpRzcy4=", "more than one dict");
  // {'a': slice(0, 2**70)}
  expect_refusal("gASVLwAAAAAAAAB9lIwBYZSMCGJ1aWx0aW5zlIwFc2xpY2WUk5RLAIoJAAAAAAAAAABAToeUUpRzLg==",
                 "more than 64 bits");
  // slice(1, 2)
  expect_refusal("gASVHwAAAAAAAACMCGJ1aWx0aW5zlIwFc2xpY2WUk5RLAUsCToeUUpQu", "expected a dict");
  expect_refusal("gAR9lC4*", "not base64");
}

TEST(OutputSlices, RefusesEveryTruncation) {
  const std::string pickle = decode_base64(kProtocol4);
  for (size_t size = 0; size < pickle.size(); ++size) {
    EXPECT_THAT([&] { unpickle_slices(pickle.substr(0, size)); }, ThrowsMessage<Error>(HasSubstr("cut short")));
  }
}

TEST(OutputSlices, BoundsFollowPython) {
  EXPECT_THAT(resolve_slices({{"a", {}, 3}, {"b", 3, -1}, {"c", -2, {}}, {"pad", 0, {}}}, 10),
              ElementsAre(FieldsAre("a", 0, 3), FieldsAre("b", 3, 9), FieldsAre("c", 8, 10), FieldsAre("pad", 0, 10)));
}

TEST(OutputSlices, OnlyPadMayLeaveTheOutput) {
  EXPECT_THAT(resolve_slices({{"pad", 9, 12}}, 10), ElementsAre(FieldsAre("pad", 9, 10)));
  EXPECT_THAT(
      [] {
        resolve_slices({{"plan", 9, 11}}, 10);
      },
      ThrowsMessage<Error>(HasSubstr("'plan' is [9:11], past the end of an output of 10 values")));
  EXPECT_THAT([] { resolve_slices({{"plan", -11, {}}}, 10); }, ThrowsMessage<Error>(HasSubstr("'plan' is [-11:]")));
  EXPECT_THAT([] { resolve_slices({{"plan", 5, 4}}, 10); }, ThrowsMessage<Error>(HasSubstr("ends before it starts")));
}

TEST(OutputSlices, AreResolvedAgainstTheOutputNamedOutputs) {
  const auto metadata = [](const std::string& key, std::string_view value) {
    return field(14, field(1, key) + field(2, std::string(value)));
  };
  const Network network =
      load(model(input("state", {4}) + input("outputs", {1, 80000}) + output("state") + output("outputs")) +
           metadata("output_slices", kProtocol4) + metadata("model_checkpoint", "abc/1"));
  ASSERT_EQ(network.output_slices.size(), 4);
  EXPECT_THAT(network.output_slices[2], FieldsAre("hidden_state", 5987, 79999));
  EXPECT_EQ(network.model_checkpoint, "abc/1");
}

}  // namespace
}  // namespace modelc::onnx::test
