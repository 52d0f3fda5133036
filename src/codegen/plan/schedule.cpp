#include "codegen/plan/schedule.h"

#include <algorithm>

namespace modelc::codegen {
namespace {

// Hands out the lowest free range that fits, which keeps the memory in use small and warm.
class ArenaAllocator {
 public:
  struct Range {
    int64_t begin = 0;
    int64_t end = 0;
  };

  Range allocate(int64_t bytes) {
    int64_t offset = 0;
    for (const auto& [begin, end] : used_) {
      if (begin - offset >= bytes) break;
      offset = end;
    }
    used_[offset] = offset + bytes;
    size_ = std::max(size_, used_[offset]);
    return {offset, used_[offset]};
  }
  void release(int64_t offset) { used_.erase(offset); }
  int64_t size() const { return size_; }

 private:
  std::map<int64_t, int64_t> used_;  // begin to end
  int64_t size_ = 0;
};

// Which value each byte of the arena held last.
class ArenaTenants {
 public:
  // Gives the values that `value` overwrites.
  std::set<ir::Value> replace(ArenaAllocator::Range range, ir::Value value) {
    const auto end = cut_at(range.end);
    const auto begin = cut_at(range.begin);
    std::set<ir::Value> evicted;
    for (auto part = begin; part != end; ++part) {
      if (part->second) evicted.insert(*part->second);
    }
    tenants_.erase(begin, end);
    tenants_[range.begin] = value;
    return evicted;
  }

 private:
  using Tenants = std::map<int64_t, std::optional<ir::Value>>;  // each from its offset to the next one's

  Tenants::iterator cut_at(int64_t offset) {
    return tenants_.try_emplace(offset, std::prev(tenants_.upper_bound(offset))->second).first;
  }

  Tenants tenants_{{0, std::nullopt}};
};

// Each group goes as early as its edges allow, unless its level is given.
void sort_into_levels(const Fusion& fusion, std::vector<Group> groups, const std::map<ir::Value, size_t>& given,
                      Schedule& schedule) {
  std::map<ir::Value, size_t> level_of;
  std::map<std::string, std::vector<ir::Value>> readers_of_buffer;
  for (Group& group : groups) {
    const ir::Value root = group.back().root;
    size_t level = 0;
    const auto wait_for = [&](ir::Value earlier, Edge::Reason reason) {
      schedule.edges.push_back({earlier, root, reason});
      level = std::max(level, level_of.at(earlier) + 1);
    };
    if (const auto place = fusion.places.find(root); place != fusion.places.end()) {
      for (const ir::Value reader : readers_of_buffer[place->second.buffer]) wait_for(reader, Edge::Reason::State);
    }
    for (const ir::Value read : reads_of(group)) {
      if (const auto* input = (*fusion.graph)[read].as<ir::Input>()) {
        readers_of_buffer[input->buffer].push_back(root);
      } else {
        wait_for(read, Edge::Reason::Data);
      }
    }
    if (given.contains(root)) level = given.at(root);
    level_of[root] = level;
    schedule.levels.resize(std::max(schedule.levels.size(), level + 1));
    schedule.levels[level].push_back(std::move(group));
  }
}

void place_temporaries(const Fusion& fusion, const StorageType& storage_type,
                       const std::map<ir::Value, size_t>& kept_until, int64_t alignment, Schedule& schedule) {
  const ir::Graph& graph = *fusion.graph;
  std::map<ir::Value, std::vector<ir::Value>> readers;
  for (const Edge& edge : schedule.edges) {
    if (edge.reason == Edge::Reason::Data) readers[edge.earlier].push_back(edge.later);
  }
  std::map<ir::Value, size_t> last_read = last_reading_levels(schedule);
  for (const auto& [value, level] : kept_until) last_read[value] = std::max(last_read[value], level);
  std::vector<std::vector<int64_t>> released_after(schedule.levels.size());
  ArenaAllocator arena;
  ArenaTenants tenants;
  for (size_t level = 0; level < schedule.levels.size(); ++level) {
    for (const Group& group : schedule.levels[level]) {
      const ir::Value root = group.back().root;
      if (fusion.places.contains(root)) continue;
      const DType dtype = storage_type ? storage_type(root) : graph[root].type.dtype;
      const ArenaAllocator::Range range =
          arena.allocate(round_up(graph[root].type.elements() * size_of(dtype), alignment));
      schedule.locations[root] = {{artifact::Argument::Space::Arena, "", range.begin}, dtype};
      released_after[last_read.at(root)].push_back(range.begin);
      for (const ir::Value evicted : tenants.replace(range, root)) {
        for (const ir::Value reader : readers[evicted]) schedule.edges.push_back({reader, root, Edge::Reason::Memory});
      }
    }
    for (const int64_t offset : released_after[level]) arena.release(offset);
  }
  schedule.arena_bytes = arena.size();
}

}  // namespace

std::set<ir::Value> reads_of(const Group& group) {
  std::set<ir::Value> reads;
  for (const Kernel& kernel : group) reads.insert(kernel.reads.begin(), kernel.reads.end());
  return reads;
}

std::vector<Group> separate_groups(const Fusion& fusion) {
  std::vector<Group> groups;
  groups.reserve(fusion.kernels.size());
  for (const Kernel& kernel : fusion.kernels) groups.push_back({kernel});
  return groups;
}

Schedule make_schedule(const Fusion& fusion, std::vector<Group> groups, const StorageType& storage_type,
                       const std::map<ir::Value, size_t>& levels, const std::map<ir::Value, size_t>& kept_until,
                       int64_t alignment) {
  Schedule schedule;
  sort_into_levels(fusion, std::move(groups), levels, schedule);
  for (const auto& [value, place] : fusion.places) {
    schedule.locations[value] = {{artifact::Argument::Space::Buffer, place.buffer, place.offset},
                                 (*fusion.graph)[value].type.dtype};
  }
  place_temporaries(fusion, storage_type, kept_until, alignment, schedule);
  return schedule;
}

std::map<ir::Value, size_t> last_reading_levels(const Schedule& schedule) {
  std::map<ir::Value, size_t> last;
  for (size_t level = 0; level < schedule.levels.size(); ++level) {
    for (const Group& group : schedule.levels[level]) {
      for (const ir::Value read : reads_of(group)) last[read] = level;
    }
  }
  return last;
}

}  // namespace modelc::codegen
