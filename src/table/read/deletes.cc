#include "table/read/deletes.h"

#include <roaring/roaring64.h>

#include <algorithm>
#include <bit>

#include "base/buffer.h"
#include "base/checksum.h"
#include "format/arrow_util.h"

namespace lakefeed {
namespace {

constexpr uint32_t kVectorMagic = 1681511377;

}  // namespace

RowSet::RowSet() : bits_(roaring64_bitmap_create(), roaring64_bitmap_free) {}

RowSet RowSet::FromVector(std::string_view bytes, int64_t count) {
  if (bytes.size() < 4 || Load<uint32_t>(bytes.data()) != kVectorMagic)
    throw DamagedFile("a deletion vector is not in the portable Roaring format");
  RowSet rows;
  rows.bits_.reset(roaring64_bitmap_portable_deserialize_safe(bytes.data() + 4, bytes.size() - 4));
  const char* reason = nullptr;
  if (!rows.bits_ || !roaring64_bitmap_internal_validate(rows.bits_.get(), &reason))
    throw DamagedFile("a deletion vector's bitmap is malformed");
  if (const uint64_t held = roaring64_bitmap_get_cardinality(rows.bits_.get()); std::cmp_not_equal(held, count))
    throw DamagedFile("a deletion vector holds {} rows, and the table says {}", held, count);
  return rows;
}

RowSet RowSet::FromFramedVector(std::string_view bytes, int64_t count) {
  const auto big_endian = [](const char* at) { return std::byteswap(Load<uint32_t>(at)); };
  if (bytes.size() < 8 || big_endian(bytes.begin()) != bytes.size() - 8)
    throw DamagedFile("a deletion vector's length is not the recorded one");
  const std::string_view vector = bytes.substr(4, bytes.size() - 8);
  if (Crc32(vector) != big_endian(vector.end())) throw DamagedFile("a deletion vector's checksum is wrong");
  return FromVector(vector, count);
}

std::string RowSet::ToFramedVector() const {
  const RowSet packed = *this;
  roaring64_bitmap_run_optimize(packed.bits_.get());
  const size_t size = 4 + roaring64_bitmap_portable_size_in_bytes(packed.bits_.get());
  std::string bytes(size + 8, '\0');
  const auto put = [&](size_t at, uint32_t word) { std::memcpy(&bytes[at], &word, sizeof(word)); };
  put(0, std::byteswap(static_cast<uint32_t>(size)));
  put(4, kVectorMagic);
  roaring64_bitmap_portable_serialize(packed.bits_.get(), &bytes[8]);
  put(4 + size, std::byteswap(Crc32(std::string_view(bytes).substr(4, size))));
  return bytes;
}

int64_t RowSet::count() const { return static_cast<int64_t>(roaring64_bitmap_get_cardinality(bits_.get())); }

bool RowSet::Contains(uint64_t row) const { return roaring64_bitmap_contains(bits_.get(), row); }

void RowSet::Add(uint64_t row) { roaring64_bitmap_add(bits_.get(), row); }

void RowSet::AddAll(const RowSet& other) { roaring64_bitmap_or_inplace(bits_.get(), other.bits_.get()); }

void RowSet::RemoveAll(const RowSet& other) { roaring64_bitmap_andnot_inplace(bits_.get(), other.bits_.get()); }

void RowSet::Visit(uint64_t first, uint64_t end, const std::function<void(uint64_t)>& visit) const {
  const std::unique_ptr<roaring64_iterator_t, void (*)(roaring64_iterator_t*)> at(
      roaring64_iterator_create(bits_.get()), roaring64_iterator_free);
  for (bool more = roaring64_iterator_move_equalorlarger(at.get(), first);
       more && roaring64_iterator_value(at.get()) < end; more = roaring64_iterator_advance(at.get())) {
    visit(roaring64_iterator_value(at.get()));
  }
}

void KeyDeletes::VisitKeys(const RowBatch& keys, const std::function<void(int64_t, const std::string&)>& visit) const {
  struct KeyField {
    std::vector<Array> chain;  // from the column down
    const Type* type;
  };
  std::vector<KeyField> fields;
  for (size_t i = 0; i < key_schema_.fields.size(); ++i) {
    KeyField& field = fields.emplace_back(std::vector{ChildOf(keys, i)}, &key_schema_.fields[i].type);
    for (; field.type->is_nested(); field.type = &field.type->fields[0].type)
      field.chain.push_back(ChildOf(field.chain.back(), 0));
  }
  std::string key;
  for (int64_t row = 0; row < keys->length; ++row) {
    key.clear();
    for (const auto& [chain, type] : fields) {
      const bool is_null = std::ranges::any_of(chain, [&](const Array& array) { return IsNullAt(*array, row); });
      AppendKey(key, is_null ? Scalar() : ScalarAt(chain.back(), *type, row));
    }
    visit(row, key);
  }
}

void KeyDeletes::Mark(const RowBatch& keys, int64_t sequence, std::vector<bool>& deleted) {
  if (const std::scoped_lock lock(mutex_); !is_loaded_) {
    load_([this](const RowBatch& rows, int64_t deleted_at) {
      VisitKeys(rows, [&](int64_t, const std::string& key) {
        int64_t& latest = deleted_at_[key];
        latest = std::max(latest, deleted_at);
      });
    });
    is_loaded_ = true;
  }
  VisitKeys(keys, [&](int64_t row, const std::string& key) {
    if (const auto found = deleted_at_.find(key); found != deleted_at_.end() && found->second > sequence)
      deleted[row] = true;
  });
}

}  // namespace lakefeed
