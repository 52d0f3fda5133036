// Orders a stage's kernels and gives their temporaries places in one arena.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <vector>

#include "artifact/manifest.h"
#include "codegen/plan/fusion.h"

namespace modelc::codegen {

// Kernels, in order, that a target runs as one. Only the last one's root reaches memory: the others' roots are read
// by no kernel outside the group, and the group's template keeps them where it likes.
using Group = std::vector<Kernel>;

// Groups that do not depend on one another, and so may run at the same time.
using Level = std::vector<Group>;

// Where a value is in memory. It is dense and row-major.
struct Location {
  artifact::Argument argument;
  DType dtype = DType::F32;  // as stored
  int64_t image_width = 0;   // as in Pointer
};

// The group with the root `later` may start only when the one with the root `earlier` has ended.
struct Edge {
  enum class Reason : uint8_t {
    Data,    // it reads that root
    State,   // it writes a buffer that the earlier one reads
    Memory,  // its place in the arena holds a value that the earlier one reads
  };
  ir::Value earlier = 0;
  ir::Value later = 0;
  Reason reason = Reason::Data;

  bool operator==(const Edge&) const = default;
};

struct Schedule {
  std::vector<Level> levels;  // each may start when all before it have ended
  std::vector<Edge> edges;    // any order that keeps these is right too, unless values were moved into images
  std::map<ir::Value, Location> locations;
  int64_t arena_bytes = 0;
};

// The type that a temporary is stored in: its own, or F16 for an F32 value.
using StorageType = std::function<DType(ir::Value)>;

// The Inputs and other groups' roots that a group reads.
std::set<ir::Value> reads_of(const Group& group);

// One group for each kernel.
std::vector<Group> separate_groups(const Fusion& fusion);

// `groups` holds every kernel once, and is in the order of each group's last kernel. A target that keeps edges inside
// a level by itself may give each root's level. One that overlaps levels may keep values until later ones.
// Each temporary starts at a multiple of `alignment`.
Schedule make_schedule(const Fusion& fusion, std::vector<Group> groups, const StorageType& storage_type = {},
                       const std::map<ir::Value, size_t>& levels = {},
                       const std::map<ir::Value, size_t>& kept_until = {}, int64_t alignment = artifact::kAlignment);

// For each value that is read.
std::map<ir::Value, size_t> last_reading_levels(const Schedule& schedule);

}  // namespace modelc::codegen
