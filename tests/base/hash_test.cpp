#include "base/hash.h"

#include "base/helpers.h"

namespace modelc::test {
namespace {

TEST(Hash, IsXxh3) { EXPECT_EQ(to_hex(hash_bytes({})), "2d06800538d394c2"); }

TEST(Hash, IsTheSameInPieces) {
  const std::string text = varied_text(5000);
  for (const size_t piece : {1, 63, 256, 1024, 4999}) {
    Hasher hasher;
    for (size_t i = 0; i < text.size(); i += piece) hasher.add(bytes_of(text.substr(i, piece)));
    EXPECT_EQ(hasher.value(), hash_bytes(bytes_of(text))) << piece;
  }
}

}  // namespace
}  // namespace modelc::test
