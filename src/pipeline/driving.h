// Driving models whose history the artifact keeps.
#pragma once

#include "pipeline/assembler.h"

namespace modelc::pipeline {

void assemble_supercombo(Assembler& assembler, const onnx::Network& network, const Options& options);

// A vision network and its policies.
void assemble_split(Assembler& assembler, const Networks& networks, const Options& options);

constexpr int kUsualFrameSkip = 4;

}  // namespace modelc::pipeline
