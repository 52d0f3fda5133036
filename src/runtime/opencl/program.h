#pragma once

#include <string_view>
#include <vector>

#include "artifact/reader.h"
#include "runtime/opencl/session.h"

namespace modelc::runtime::opencl {

// An Error holds the start of the driver's log.
Owned<cl_program> build_source(const Session& session, const artifact::Stage& stage, std::string_view source);

// From the stage's binary if this driver built it and still takes it, and otherwise from its source.
Owned<cl_program> load_program(const Session& session, const artifact::Reader& file, const artifact::Stage& stage);

// Empty if the driver gives none.
std::vector<std::byte> binary_of(cl_program program);

// A kernel that needs many registers may run only in smaller work-groups than its device allows.
bool takes_its_work_groups(const Session& session, cl_program program, const artifact::Stage& stage);

Owned<cl_kernel> make_kernel(cl_program program, const artifact::Launch& launch);

}  // namespace modelc::runtime::opencl
