// Where launches overlap, a block has nothing to do until its inputs are ready, and every instruction between that and
// its first loads delays the whole step. So it works out its addresses while it waits. This only prints a hint: the
// compiler finds the same expression again where it is used.
#pragma once

#include "codegen/gpu/kernel.h"

namespace modelc::codegen::gpu {

// Of an access at `position`, in the first turn of each loop that it names. That must not read a table.
void prepare_address(const Context& context, const Pointer& pointer, Index position);

}  // namespace modelc::codegen::gpu
