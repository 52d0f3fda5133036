#include "cli/npy.h"

#include <cmath>

#include "cli/arrays.h"
#include "cli/conversion.h"

namespace modelc::cli {
namespace {

using namespace modelc::test;

Tensor parse_npy(const std::string& content) {
  const TemporaryDirectory directory;
  return read_npy(directory.write("a.npy", content));
}

std::vector<double> elements_of(const Tensor& tensor) {
  std::vector<double> values;
  for (int64_t i = 0; i < tensor.elements(); ++i) values.push_back(tensor.double_at(i));
  return values;
}

TEST(Npy, ReadsEitherByteOrder) {
  using testing::ElementsAre;
  EXPECT_THAT(elements_of(parse_npy(npy_of<double>(">f8", "(2,)", {1.5, -2}))), ElementsAre(1.5, -2));
  EXPECT_THAT(elements_of(parse_npy(npy_of<int16_t>(">i2", "(2,)", {258, -3}))), ElementsAre(258, -3));
  EXPECT_THAT(elements_of(parse_npy(npy_of<uint16_t>("<f2", "()", {0x3e00}))), ElementsAre(1.5));
  EXPECT_THAT(elements_of(parse_npy(npy_of<uint8_t>("|b1", "(3,)", {0, 1, 7}))), ElementsAre(0, 1, 1));
}

TEST(Npy, ReadsFortranOrder) {
  const Tensor tensor = parse_npy(npy_of<int32_t>(">i4", "(2, 3, 2)", {0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11}, true));
  EXPECT_EQ(tensor.type(), (TensorType{DType::I32, {2, 3, 2}}));
  EXPECT_THAT(elements_of(tensor), testing::ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11));
}

TEST(Npy, ReadsEveryVersionAndAnySpelling) {
  for (const char version : {1, 2, 3}) {
    const Tensor tensor = parse_npy(npy_of(R"({ "shape":(1L,2L),"fortran_order":False,"descr":"|u1"})", "ab", version));
    EXPECT_EQ(tensor.type(), (TensorType{DType::U8, {1, 2}}));
  }
}

TEST(Npy, ReadsTheHeadersThatItWrites) {
  for (const TensorType& type :
       std::vector<TensorType>{{DType::F32, {}}, {DType::Bool, {3}}, {DType::U64, {2, 0, 5}}}) {
    const std::string header = npy_header_for(type);
    EXPECT_EQ(header.size() % 64, 0U);
    EXPECT_EQ(parse_npy(header + std::string(type.bytes(), '\0')).type(), type);
  }
}

TEST(Npy, NamesWhatItCannotRead) {
  const auto parsing = [](const std::string& content) { return [=] { parse_npy(content); }; };
  EXPECT_THAT(parsing("PK\3\4 and so on"), FailsWith("a.npy", "not a NumPy array"));
  EXPECT_THAT(parsing(npy_of("{}", "", 4)), FailsWith("version 4"));
  EXPECT_THAT(parsing(npy_of<float>("<f4", "(1,)", {1}).substr(0, 30)), FailsWith("cut short"));
  EXPECT_THAT(parsing(npy_of<float>("<f4", "(3,)", {1, 2})), FailsWith("8 bytes", "float32[3] takes 12"));
  EXPECT_THAT(parsing(npy_of<float>("<f4", "(-1,)", {})), FailsWith("negative"));
  EXPECT_THAT(parsing(npy_of<float>("<f4", "(4294967296, 4294967296)", {})), FailsWith("too large"));
  EXPECT_THAT(parsing(npy_of<float>("|O", "(1,)", {1})), FailsWith("'|O'"));
  EXPECT_THAT(parsing(npy_of<float>("<", "(1,)", {1})), FailsWith("'<'"));
  EXPECT_THAT(parsing(npy_of("{'descr': [('a', '<f4')]}", "")), FailsWith("records"));
  EXPECT_THAT(parsing(npy_of("{'descr': '<f4', 'shape': ()}", "1234")), FailsWith("malformed"));
}

TEST(Conversion, KeepsIntegersExactOrRefusesThem) {
  const auto converting = [](double value, DType dtype) {
    return [=] { return convert_elements(Tensor::of<double>({DType::F64, {1}}, {value}), dtype).int_at(0); };
  };
  EXPECT_EQ(converting(255, DType::U8)(), 255);
  EXPECT_EQ(converting(-128, DType::I8)(), -128);
  EXPECT_EQ(converting(-0x1p63, DType::I64)(), INT64_MIN);
  EXPECT_THAT(converting(256, DType::U8), FailsWith("element 0 is 256", "uint8"));
  EXPECT_THAT(converting(-1, DType::U64), FailsWith("uint64"));
  EXPECT_THAT(converting(0x1p63, DType::I64), FailsWith("int64"));
  EXPECT_THAT(converting(0.5, DType::I32), FailsWith("0.5"));
  EXPECT_THAT(converting(NAN, DType::I32), FailsWith("nan"));
  EXPECT_THAT(converting(2, DType::Bool), FailsWith("bool"));

  const auto from_uint64 = [](uint64_t value) {
    return convert_elements(Tensor::of<uint64_t>({DType::U64, {1}}, {value}), DType::I64).int_at(0);
  };
  EXPECT_EQ(from_uint64(INT64_MAX), INT64_MAX);
  EXPECT_THAT([&] { from_uint64(UINT64_MAX); }, FailsWith("int64"));
}

}  // namespace
}  // namespace modelc::cli
