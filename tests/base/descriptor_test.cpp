#include "base/descriptor.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

namespace modelc {
namespace {

TEST(Descriptor, ACopyLeavesAClosedStandardStreamClosed) {
  const Descriptor file(open("/dev/null", O_RDONLY | O_CLOEXEC));
  const Descriptor input = Descriptor::copy_of(STDIN_FILENO);
  close(STDIN_FILENO);
  const Descriptor copy = file.duplicate("/dev/null");
  EXPECT_GT(copy.get(), STDERR_FILENO);
  EXPECT_TRUE(copy.is_at("/dev/null"));
  dup2(input.get(), STDIN_FILENO);
}

}  // namespace
}  // namespace modelc
