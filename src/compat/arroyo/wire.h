#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

// Readers for the two encodings in Arroyo's checkpoints. They throw DamagedFile for bad bytes, and must not outlive the
// bytes that they are given.
namespace lakefeed::arroyo {

// One protobuf message. A field that is absent reads as zero or empty. If a field is repeated, Number and Bytes give
// its last value.
class Message {
 public:
  explicit Message(std::string_view bytes);

  int64_t Number(int field) const;
  std::string_view Bytes(int field) const;
  std::vector<std::string_view> Repeated(int field) const;

 private:
  struct Entry {
    uint64_t field;
    uint64_t number;
    std::optional<std::string_view> bytes;
  };
  std::vector<Entry> entries_;
};

// Reads bincode 2 in its standard configuration.
class Bincode {
 public:
  explicit Bincode(std::string_view bytes) : rest_(bytes) {}

  size_t bytes_left() const { return rest_.size(); }
  void RequireEnd() const;

  // Reads an unsigned number, which must be small enough to add to another without overflow.
  int64_t Size();
  int64_t Signed();
  std::string Bytes();
  // Reads a string, which must be UTF-8.
  std::string Text();
  // Reads which of an enum's `count` variants follows. `name` is for the error message.
  int Variant(int count, std::string_view name);

  template <typename Read, typename Value = std::invoke_result_t<Read, Bincode&>>
  std::optional<Value> Option(const Read& read) {
    if (Variant(2, "option") == 0) return std::nullopt;
    return std::invoke(read, *this);
  }

  template <typename Read, typename Value = std::invoke_result_t<Read, Bincode&>>
  std::vector<Value> List(const Read& read) {
    std::vector<Value> values;
    for (int64_t left = Size(); left > 0; --left) values.push_back(std::invoke(read, *this));
    return values;
  }

 private:
  uint64_t Unsigned();

  std::string_view rest_;
};

}  // namespace lakefeed::arroyo
