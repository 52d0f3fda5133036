// The ONNX importer gives a graph that can be evaluated, or throws Error.
// `tools/node_tests.py --export FOLDER` writes seeds.
#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <protozero/pbf_writer.hpp>
#include <random>
#include <string>
#include <vector>

#include "base/error.h"
#include "graph/evaluator.h"
#include "onnx/network.h"
#include "onnx/wire.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace {

namespace wire = modelc::onnx::wire;

// Changing bytes at random seldom gets past the parser. This changes one field, at any depth, and mends the lengths.
class FieldMutator {
 public:
  explicit FieldMutator(unsigned seed) : random_(seed) {}

  std::string mutate(std::string_view message, int depth = 0) {
    std::vector<std::string> fields = split(message);
    if (fields.empty() || depth > 8) return mutate_bytes(std::string(message));
    // Large fields are preferred: the graph and its nodes matter more than the names beside them.
    size_t chosen = below(fields.size());
    for (int draws = depth == 0 ? 8 : 1; draws > 0; --draws) {
      const size_t other = below(fields.size());
      if (fields[other].size() > fields[chosen].size()) chosen = other;
    }
    std::string& field = fields[chosen];
    switch (below(16)) {
      case 0: field.clear(); break;
      case 1: field += fields[below(fields.size())]; break;
      case 2: std::swap(field, fields[below(fields.size())]); break;
      default: field = mutate_field(field, depth);
    }
    std::string result;
    for (const std::string& part : fields) result += part;
    return result;
  }

 private:
  size_t below(size_t bound) { return random_() % bound; }

  // Nothing if it is not a message.
  static std::vector<std::string> split(std::string_view message) {
    std::vector<std::string> fields;
    try {
      const char* start = message.data();
      for (wire::Reader reader = wire::open(message); reader.next(); start = reader.data().data()) {
        reader.skip();
        fields.emplace_back(start, reader.data().data());
      }
    } catch (const protozero::exception&) {
      fields.clear();
    }
    return fields;
  }

  int64_t edge_value() {
    constexpr std::array<int64_t, 6> kLarge{4096, INT32_MAX, int64_t{1} << 32, int64_t{1} << 62, INT64_MAX, INT64_MIN};
    return below(4) == 0 ? kLarge[below(kLarge.size())] : static_cast<int64_t>(below(16)) - 3;
  }

  std::string mutate_bytes(std::string bytes) {
    if (!bytes.empty() && bytes.size() % sizeof(int64_t) == 0 && below(4) != 0) {
      const int64_t value = edge_value();
      const size_t at = below(bytes.size() / sizeof(value)) * sizeof(value);
      return bytes.replace(at, sizeof(value), reinterpret_cast<const char*>(&value), sizeof(value));
    }
    const size_t size = bytes.size();
    bytes.resize(size + 16);
    bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
    return bytes;
  }

  std::string mutate_field(const std::string& field, int depth) {
    wire::Reader reader = wire::open(field);
    reader.next();
    std::string result;
    protozero::pbf_writer writer(result);
    if (reader.wire_type() == protozero::pbf_wire_type::varint) {
      writer.add_int64(reader.tag(), edge_value());
    } else if (reader.wire_type() == protozero::pbf_wire_type::length_delimited) {
      const uint32_t tag = reader.tag();
      writer.add_bytes(tag, mutate(wire::view(reader), depth + 1));
    } else {
      return mutate_bytes(field);
    }
    return result;
  }

  std::mt19937 random_;
};

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  if (seed % 8 == 0) return LLVMFuzzerMutate(data, size, max_size);
  const std::string mutated = FieldMutator(seed).mutate({reinterpret_cast<const char*>(data), size});
  return std::copy_n(mutated.begin(), std::min(mutated.size(), max_size), data) - data;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace modelc;
  // Small limits keep every run short, and are reached often.
  const onnx::ImportOptions options{
      .limits = {.nodes = 500, .operations = 2000, .elements = 4096, .table_elements = 4096, .folded_bytes = 1 << 22}};
  const MappedFile content{{std::shared_ptr<void>(), reinterpret_cast<const std::byte*>(data)},
                           static_cast<int64_t>(size)};
  onnx::Network network;
  try {
    network = onnx::import_network(content, options);
  } catch (const Error&) {
    return 0;
  }
  ir::Buffers buffers;
  ir::evaluate(network.graph, buffers);
  return 0;
}
