#include "onnx/output_slices.h"

#include <algorithm>
#include <map>
#include <variant>

#include "base/error.h"

namespace modelc::onnx {
namespace {

// Python's Lib/pickletools.py documents these.
enum class Opcode : uint8_t {
  Mark = '(',
  Stop = '.',
  BinInt = 'J',
  BinInt1 = 'K',
  BinInt2 = 'M',
  None = 'N',
  Reduce = 'R',
  BinUnicode = 'X',
  Global = 'c',
  BinGet = 'h',
  LongBinGet = 'j',
  BinPut = 'q',
  LongBinPut = 'r',
  SetItem = 's',
  SetItems = 'u',
  EmptyDict = '}',
  Proto = 0x80,
  Tuple3 = 0x87,
  Long1 = 0x8a,
  ShortBinUnicode = 0x8c,
  StackGlobal = 0x93,
  Memoize = 0x94,
  Frame = 0x95,
};

// The pickle machine, with only the objects that a dict of slices needs. None of them nests.
class SliceUnpickler {
 public:
  explicit SliceUnpickler(std::string_view pickle) : rest_(pickle) {}

  std::vector<PythonSlice> run() {
    for (auto opcode = next_opcode(); opcode != Opcode::Stop; opcode = next_opcode()) step(opcode);
    pop<Dict>("a dict");
    if (!stack_.empty() || !rest_.empty()) fail("the pickle holds more than one dict");
    return std::move(slices_);
  }

 private:
  using Bound = std::optional<int64_t>;
  struct Dict {};
  struct Mark {};
  struct SliceClass {};
  struct Arguments {
    Bound start, stop;
  };
  struct Slice {
    Bound start, stop;
  };
  using Object = std::variant<Bound, std::string_view, Dict, Mark, SliceClass, Arguments, Slice>;

  void step(Opcode opcode) {
    switch (opcode) {
      case Opcode::Proto: take(1); break;
      case Opcode::Frame: take(8); break;
      case Opcode::EmptyDict: start_dict(); break;
      case Opcode::Mark: stack_.emplace_back(Mark{}); break;
      case Opcode::None: stack_.emplace_back(Bound{}); break;
      case Opcode::BinInt1: stack_.emplace_back(Bound(take_unsigned(1))); break;
      case Opcode::BinInt2: stack_.emplace_back(Bound(take_unsigned(2))); break;
      case Opcode::BinInt: stack_.emplace_back(Bound(take_signed(4))); break;
      case Opcode::Long1: stack_.emplace_back(Bound(take_signed(take_unsigned(1)))); break;
      case Opcode::ShortBinUnicode: stack_.emplace_back(take(take_unsigned(1))); break;
      case Opcode::BinUnicode: stack_.emplace_back(take(take_unsigned(4))); break;
      case Opcode::Memoize: remember(memo_.size()); break;
      case Opcode::BinPut: remember(take_unsigned(1)); break;
      case Opcode::LongBinPut: remember(take_unsigned(4)); break;
      case Opcode::BinGet: recall(take_unsigned(1)); break;
      case Opcode::LongBinGet: recall(take_unsigned(4)); break;
      case Opcode::Global: {
        const std::string_view module = take_line();
        push_class(module, take_line());
        break;
      }
      case Opcode::StackGlobal: {
        const auto name = pop<std::string_view>("a class name");
        push_class(pop<std::string_view>("a module name"), name);
        break;
      }
      case Opcode::Tuple3: make_arguments(); break;
      case Opcode::Reduce: make_slice(); break;
      case Opcode::SetItem: store({pop_item()}); break;
      case Opcode::SetItems: store(pop_marked_items()); break;
      default: fail("the pickle has opcode {:#04x}, which a dict of slices does not use", static_cast<int>(opcode));
    }
  }

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) fail("the pickle is cut short");
    const std::string_view bytes = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return bytes;
  }

  std::string_view take_line() {
    const std::string_view line = take(rest_.find('\n'));
    take(1);
    return line;
  }

  uint64_t take_unsigned(uint64_t size) {
    if (size > sizeof(uint64_t)) fail("the pickle has a number of more than 64 bits");
    const std::string_view bytes = take(size);
    uint64_t value = 0;
    for (size_t i = 0; i < size; ++i) value |= uint64_t{static_cast<uint8_t>(bytes[i])} << (8 * i);
    return value;
  }

  int64_t take_signed(uint64_t size) {
    if (size == 0) return 0;
    const uint64_t value = take_unsigned(size);
    const uint64_t unused_bits = 64 - 8 * size;
    return static_cast<int64_t>(value << unused_bits) >> unused_bits;
  }

  Opcode next_opcode() { return static_cast<Opcode>(take_unsigned(1)); }

  template <typename T>
  bool top_is() const {
    return !stack_.empty() && std::holds_alternative<T>(stack_.back());
  }

  template <typename T>
  T pop(std::string_view expected) {
    if (!top_is<T>()) fail("the pickle is not a dict of slices: expected {}", expected);
    const T object = std::get<T>(stack_.back());
    stack_.pop_back();
    return object;
  }

  void remember(uint64_t key) {
    if (stack_.empty()) fail("the pickle stores an object before it has made one");
    memo_.insert_or_assign(key, stack_.back());
  }

  void recall(uint64_t key) {
    const auto found = memo_.find(key);
    if (found == memo_.end()) fail("the pickle refers to an object that it has not stored");
    stack_.push_back(found->second);
  }

  void start_dict() {
    if (has_dict_) fail("the pickle holds more than one dict");
    has_dict_ = true;
    stack_.emplace_back(Dict{});
  }

  void push_class(std::string_view module, std::string_view name) {
    if ((module != "builtins" && module != "__builtin__") || name != "slice") {
      fail("the pickle asks for {} of {}; only builtins.slice is accepted", quote(name), quote(module));
    }
    stack_.emplace_back(SliceClass{});
  }

  void make_arguments() {
    const auto stride = pop<Bound>("an integer or None");
    const auto stop = pop<Bound>("an integer or None");
    const auto start = pop<Bound>("an integer or None");
    if (stride.value_or(1) != 1) fail("a slice has step {}; only 1 is supported", stride.value_or(1));
    stack_.emplace_back(Arguments{start, stop});
  }

  void make_slice() {
    const auto arguments = pop<Arguments>("a slice's bounds");
    pop<SliceClass>("builtins.slice");
    stack_.emplace_back(Slice{arguments.start, arguments.stop});
  }

  PythonSlice pop_item() {
    const auto slice = pop<Slice>("a slice");
    return {std::string(pop<std::string_view>("a name")), slice.start, slice.stop};
  }

  std::vector<PythonSlice> pop_marked_items() {
    std::vector<PythonSlice> items;
    while (!top_is<Mark>()) {
      check_count(items.size());
      items.push_back(pop_item());
    }
    stack_.pop_back();
    std::reverse(items.begin(), items.end());
    return items;
  }

  // Recalled names would otherwise let a small pickle fill memory.
  void check_count(size_t pending) const {
    constexpr size_t kMostSlices = 4096;
    if (slices_.size() + pending >= kMostSlices) fail("the pickle has more than {} slices", kMostSlices);
  }

  void store(const std::vector<PythonSlice>& items) {
    if (!top_is<Dict>()) fail("the pickle is not a dict of slices: expected a dict");
    for (const PythonSlice& item : items) {
      check_count(0);
      const auto same_name = [&](const PythonSlice& other) { return other.name == item.name; };
      if (std::any_of(slices_.begin(), slices_.end(), same_name)) fail("slice {} appears twice", quote(item.name));
      slices_.push_back(item);
    }
  }

  std::string_view rest_;
  std::vector<Object> stack_;
  std::map<uint64_t, Object> memo_;
  std::vector<PythonSlice> slices_;
  bool has_dict_ = false;
};

}  // namespace

std::string decode_base64(std::string_view text) {
  constexpr std::string_view kAlphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  uint32_t bits = 0;
  int bit_count = 0;
  bool padded = false;
  for (const char c : text) {
    if (c == '\n' || c == '\r' || c == ' ' || c == '\t') continue;
    if (c == '=') {
      padded = true;
      continue;
    }
    const size_t digit = kAlphabet.find(c);
    if (digit == std::string_view::npos || padded) fail("it is not base64");
    bits = (bits << 6) | static_cast<uint32_t>(digit);
    bit_count += 6;
    if (bit_count >= 8) {
      bit_count -= 8;
      bytes += static_cast<char>(bits >> bit_count);
    }
  }
  return bytes;
}

std::vector<PythonSlice> unpickle_slices(std::string_view pickle) {
  constexpr size_t kLongestPickle = size_t{1} << 18;
  if (pickle.size() > kLongestPickle) fail("the pickle has {} bytes; the limit is {}", pickle.size(), kLongestPickle);
  return SliceUnpickler(pickle).run();
}

std::vector<artifact::OutputSlice> resolve_slices(const std::vector<PythonSlice>& slices, int64_t length) {
  const auto from_front = [&](int64_t bound) { return bound < 0 ? bound + length : bound; };
  const auto text = [](std::optional<int64_t> bound) { return bound ? std::to_string(*bound) : ""; };
  std::vector<artifact::OutputSlice> resolved;
  for (const PythonSlice& slice : slices) {
    int64_t start = from_front(slice.start.value_or(0));
    int64_t stop = from_front(slice.stop.value_or(length));
    if (slice.name == "pad") {
      start = std::clamp<int64_t>(start, 0, length);
      stop = std::clamp(stop, start, length);
    }
    if (std::min(start, stop) < 0 || std::max(start, stop) > length) {
      fail("slice {} is [{}:{}], past the end of an output of {} values", quote(slice.name), text(slice.start),
           text(slice.stop), length);
    }
    if (start > stop) {
      fail("slice {} is [{}:{}], which ends before it starts", quote(slice.name), text(slice.start), text(slice.stop));
    }
    resolved.push_back({slice.name, start, stop});
  }
  return resolved;
}

}  // namespace modelc::onnx
