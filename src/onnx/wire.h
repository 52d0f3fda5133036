// Shorthand for reading protobuf fields with protozero.
#pragma once

#include <protozero/pbf_reader.hpp>
#include <string_view>
#include <utility>
#include <vector>

namespace modelc::onnx::wire {

using Reader = protozero::pbf_reader;

// Labels for a switch over Reader::tag_and_type(). A field of an unexpected wire type is then skipped as unknown.
constexpr uint32_t varint(uint32_t tag) { return protozero::tag_and_type(tag, protozero::pbf_wire_type::varint); }
constexpr uint32_t fixed32(uint32_t tag) { return protozero::tag_and_type(tag, protozero::pbf_wire_type::fixed32); }
constexpr uint32_t fixed64(uint32_t tag) { return protozero::tag_and_type(tag, protozero::pbf_wire_type::fixed64); }
constexpr uint32_t delimited(uint32_t tag) {
  return protozero::tag_and_type(tag, protozero::pbf_wire_type::length_delimited);
}

inline Reader open(std::string_view message) { return {message.data(), message.size()}; }

inline std::string_view view(Reader& field) {
  const protozero::data_view bytes = field.get_view();
  return {bytes.data(), bytes.size()};
}

// A repeated integer field, which writers may pack or not.
inline void append_integers(Reader& field, std::vector<int64_t>& values) {
  if (field.wire_type() == protozero::pbf_wire_type::varint) {
    values.push_back(field.get_int64());
    return;
  }
  for (const int64_t value : field.get_packed_int64()) values.push_back(value);
}

// A StringStringEntryProto.
inline std::pair<std::string_view, std::string_view> key_and_value(Reader entry) {
  std::pair<std::string_view, std::string_view> result;
  while (entry.next()) {
    switch (entry.tag_and_type()) {
      case delimited(1): result.first = view(entry); break;
      case delimited(2): result.second = view(entry); break;
      default: entry.skip();
    }
  }
  return result;
}

}  // namespace modelc::onnx::wire
