#pragma once

namespace modelc::cli {

struct MachinePeaks {
  double gflops = 0;    // float32 multiply-adds in registers, with the widest vectors
  double gbytes_s = 0;  // reading main memory
};

// The best of several short runs on `threads` threads. Takes under a second.
MachinePeaks measure_machine_peaks(int threads);

}  // namespace modelc::cli
