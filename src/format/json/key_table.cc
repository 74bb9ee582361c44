#include "format/json/key_table.h"

#include "format/column_builder.h"

namespace lakefeed {
namespace {

constexpr size_t kKeysMax = 20'000;

}  // namespace

SeenKey* KeyTable::Add(std::string_view written, FastColumn* member) {
  if (keys_.size() == kKeysMax) return nullptr;
  SeenKey& key = keys_.emplace_back();
  key.head_mask = static_cast<uint32_t>((uint64_t{1} << written.copy(key.head, SeenKey::kHeadBytes)) - 1);
  key.size = static_cast<uint32_t>(written.size());
  key.member = member;
  key.written = written;
  if (keys_.size() * 4 > slots_.size()) {
    slots_.assign(std::max<size_t>(2 * slots_.size(), 16), nullptr);
    for (SeenKey& each : keys_) Insert(each);
  } else {
    Insert(key);
  }
  return &key;
}

void KeyTable::Insert(SeenKey& key) {
  size_t slot = Hash(key.size < 8 ? std::string_view(key.head, key.size) : key.written);
  while (slots_[slot & (slots_.size() - 1)] != nullptr) ++slot;
  slots_[slot & (slots_.size() - 1)] = &key;
}

FastColumn::FastColumn(ColumnBuilder& column) : builder(&column) {
  children.reserve(column.children.size());
  for (ColumnBuilder& child : column.children) {
    children.emplace_back(child);
    if (!child.field->nullable) required.push_back(&child);
  }
}

}  // namespace lakefeed
