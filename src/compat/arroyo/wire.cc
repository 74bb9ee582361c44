#include "compat/arroyo/wire.h"

#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "base/varint.h"

namespace lakefeed::arroyo {
namespace {

constexpr uint64_t kNumberMax = INT64_MAX / 4;

std::string_view Take(std::string_view& rest, uint64_t count) {
  if (count > rest.size()) throw DamagedFile("it is cut short");
  const std::string_view taken = rest.substr(0, count);
  rest.remove_prefix(count);
  return taken;
}

uint64_t TakeLittleEndian(std::string_view& rest, size_t count) {
  uint64_t value = 0;
  std::memcpy(&value, Take(rest, count).data(), count);
  return value;
}

int64_t Bounded(uint64_t number) {
  if (number > kNumberMax) throw DamagedFile("the number {} is too large", number);
  return static_cast<int64_t>(number);
}

}  // namespace

Message::Message(std::string_view bytes) {
  while (!bytes.empty()) {
    const uint64_t tag = TakeVarint(bytes);
    Entry entry{.field = tag >> 3};
    if (entry.field == 0) throw DamagedFile("it is not protobuf");
    switch (tag & 7) {
      case 0: entry.number = TakeVarint(bytes); break;
      case 1: entry.number = TakeLittleEndian(bytes, 8); break;
      case 2: entry.bytes = Take(bytes, TakeVarint(bytes)); break;
      case 5: entry.number = TakeLittleEndian(bytes, 4); break;
      default: throw DamagedFile("it is not protobuf");
    }
    entries_.push_back(entry);
  }
}

int64_t Message::Number(int field) const {
  uint64_t number = 0;
  for (const Entry& entry : entries_) {
    if (std::cmp_not_equal(entry.field, field)) continue;
    if (entry.bytes) throw DamagedFile("its field {} is not a number", field);
    number = entry.number;
  }
  return Bounded(number);
}

std::string_view Message::Bytes(int field) const {
  const std::vector<std::string_view> all = Repeated(field);
  return all.empty() ? std::string_view() : all.back();
}

std::vector<std::string_view> Message::Repeated(int field) const {
  std::vector<std::string_view> all;
  for (const Entry& entry : entries_) {
    if (std::cmp_not_equal(entry.field, field)) continue;
    if (!entry.bytes) throw DamagedFile("its field {} is a number", field);
    all.push_back(*entry.bytes);
  }
  return all;
}

void Bincode::RequireEnd() const {
  if (!rest_.empty()) throw DamagedFile("bytes are left over after its end");
}

uint64_t Bincode::Unsigned() {
  constexpr uint64_t kTwoBytes = 251;
  constexpr uint64_t kEightBytes = 253;
  const uint64_t first = TakeLittleEndian(rest_, 1);
  if (first > kEightBytes) throw DamagedFile("a number starts with the byte {}", first);
  return first < kTwoBytes ? first : TakeLittleEndian(rest_, size_t{2} << (first - kTwoBytes));
}

int64_t Bincode::Size() { return Bounded(Unsigned()); }

int64_t Bincode::Signed() {
  const uint64_t zigzag = Unsigned();
  return static_cast<int64_t>((zigzag >> 1) ^ (0 - (zigzag & 1)));
}

std::string Bincode::Bytes() { return std::string(Take(rest_, Unsigned())); }

std::string Bincode::Text() {
  std::string text = Bytes();
  if (!IsUtf8(text)) throw DamagedFile("a name is not UTF-8");
  return text;
}

int Bincode::Variant(int count, std::string_view name) {
  const int64_t index = Size();
  if (index >= count) throw DamagedFile("it has {} for the kind of {}, and there are only {}", index, name, count);
  return static_cast<int>(index);
}

}  // namespace lakefeed::arroyo
