#include "target/upsert/key_columns.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/checksum.h"
#include "base/text.h"
#include "format/arrow_util.h"
#include "target/layout_fit.h"

namespace lakefeed {
namespace {

constexpr uint64_t kTopBit = uint64_t{1} << 63;

uint64_t Mix(uint64_t hash, uint64_t value) {
  const auto product = static_cast<unsigned __int128>(hash ^ value ^ 0xA0761D6478BD642F) * 0x9E3779B97F4A7C15;
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

uint64_t SortableBits(double value) {
  if (std::isnan(value)) return UINT64_MAX;
  const auto bits = std::bit_cast<uint64_t>(value == 0 ? 0.0 : value);
  return (bits & kTopBit) != 0 ? ~bits : bits | kTopBit;
}

uint64_t WordOf(const Scalar& value) {
  if (const auto* const integer = std::get_if<Int128>(&value)) return static_cast<uint64_t>(*integer);
  if (const auto* const real = std::get_if<double>(&value)) return SortableBits(*real);
  return IsNull(value) ? 0 : Hash64(std::get<std::string>(value));
}

template <typename Integer>
void MixIntegers(const arrow::ArrayData& column, std::vector<uint64_t>& hashes) {
  const auto* const values = column.GetValues<Integer>(1);
  for (size_t row = 0; row < hashes.size(); ++row) hashes[row] = Mix(hashes[row], int64_t{values[row]});
}

void AppendWord(std::string& bytes, uint64_t word) {
  word = std::byteswap(word);
  bytes.append(reinterpret_cast<const char*>(&word), sizeof(word));
}

bool IsPlain(const DerivedColumn& recipe) {
  return recipe.transform == Transform::kIdentity && !recipe.compute && recipe.source.size() == 1;
}

}  // namespace

KeyColumns::KeyColumns(const WriteLayout& layout, const UpsertTerms& terms, const TargetConfig& config) {
  Schema visible = layout.schema;
  visible.fields.resize(visible.fields.size() - layout.hidden_columns);
  const auto add_all = [&](const std::vector<std::string>& names, std::string_view setting) {
    for (const std::string& name : names) {
      const std::vector<size_t> path = FindPath(visible, name);
      if (path.empty() || FieldAt(visible, path).type.is_nested()) {
        throw Error(
            ErrorKind::kConfig,
            "`{}` names '{}', and no such stored column with single values has had a value; correct it, or give "
            "the column's type in `column_hints`",
            setting, Excerpt(name));
      }
      const auto is_it = [&](const std::string& other) { return FindPath(visible, other) == path; };
      if (setting == "key" && std::ranges::any_of(terms.no_empty, is_it)) never_empty_.push_back(recipes_.size());
      AddPart(layout, path, name);
    }
  };
  add_all(config.settings.key.empty() ? terms.key : config.settings.key, "key");
  if (recipes_.empty()) throw Error(ErrorKind::kConfig, "an upsert needs `key`: the columns that name a row");
  named_key_size_ = recipes_.size();
  for (const size_t column : terms.is_key_within_partition ? layout.partition_columns : std::vector<size_t>()) {
    AddPart(layout, {column}, layout.schema.fields[column].name);
    if (!parts_.fields.back().type.is_text() || recipes_.back().compute) continue;
    // An empty text, and Hive's name for null, share a folder with null, so they count as null.
    recipes_.back().compute = [](const Scalar& value) {
      return value == Scalar("") || value == Scalar(std::string(kNullPartition)) ? Scalar() : value;
    };
  }
  key_size_ = recipes_.size();
  add_all(config.settings.ordering.empty() ? terms.ordering : config.settings.ordering, "ordering");
  sources_ = AllNullable(std::move(sources_));
  both_ = sources_;
  both_.fields.append_range(parts_.fields);
  for (size_t i = 0; i < recipes_.size(); ++i) recipes_[i].column = sources_.fields.size() + i;
}

void KeyColumns::AddPart(const WriteLayout& layout, const std::vector<size_t>& path, const std::string& name) {
  const auto derived = std::ranges::find(layout.derived, path.front(), &DerivedColumn::column);
  DerivedColumn recipe = derived != layout.derived.end() ? *derived : DerivedColumn{0, Transform::kIdentity, path};
  const Field& source = layout.schema.fields[recipe.source.front()];
  recipe.source.front() = std::ranges::find(sources_.fields, source.name, &Field::name) - sources_.fields.begin();
  if (recipe.source.front() == sources_.fields.size()) sources_.fields.push_back(source);
  recipes_.push_back(std::move(recipe));
  Type type = FieldAt(layout.schema, path).type;
  type.in_millis = false;
  parts_.Add({name, type.is_text() ? Type{TypeKind::kString} : type}).origin.reset();
}

std::optional<size_t> KeyColumns::PlainSourceOf(size_t part) const {
  return IsPlain(recipes_[part]) ? std::optional(recipes_[part].source.front()) : std::nullopt;
}

RowBatch KeyColumns::Extract(const RowBatch& rows) const {
  std::vector<Array> columns;
  columns.reserve(recipes_.size());
  for (const DerivedColumn& recipe : recipes_)
    columns.push_back(IsPlain(recipe) ? ChildOf(rows, recipe.source.front()) : Derive(recipe, both_, rows));
  return MakeBatch(std::move(columns), LengthOf(rows));
}

std::vector<std::pair<int64_t, std::string>> KeyColumns::FindUnfit(const RowBatch& keys) const {
  std::vector<std::pair<int64_t, std::string>> unfit;
  for (size_t part = 0; part < named_key_size_; ++part) {
    const Array column = ChildOf(keys, part);
    const Field& field = parts_.fields[part];
    const bool needs_text = field.type.is_text() && std::ranges::contains(never_empty_, part);
    for (int64_t row = 0; row < column->length && (needs_text || column->GetNullCount() > 0); ++row) {
      if (IsNullAt(*column, row)) {
        unfit.emplace_back(row, fmt::format("its key '{}' is null", field.name));
      } else if (needs_text && BytesAt(*column, row).empty()) {
        unfit.emplace_back(row, fmt::format("its key '{}' is empty, which this table takes for null", field.name));
      }
    }
  }
  return unfit;
}

KeyRows::KeyRows(const KeyColumns& columns, const RowBatch& rows) : columns_(columns) {
  for (size_t part = 0; part < columns.parts().fields.size(); ++part) parts_.push_back(ChildOf(rows, part));
}

std::vector<uint64_t> KeyRows::Hashes() const {
  std::vector<uint64_t> hashes(parts_.front()->length);
  for (size_t part = 0; part < columns_.key_size(); ++part) {
    const Array& column = parts_[part];
    const Type& type = columns_.parts().fields[part].type;
    const bool is_dense = column->GetNullCount() == 0 && column->length > 0;
    if (is_dense && (type.kind == TypeKind::kInt64 || type.is_timestamp())) {
      MixIntegers<int64_t>(*column, hashes);
    } else if (is_dense && (type.kind == TypeKind::kInt32 || type.kind == TypeKind::kDate)) {
      MixIntegers<int32_t>(*column, hashes);
    } else if (is_dense && type.is_text()) {
      for (int64_t row = 0; row < column->length; ++row) hashes[row] = Mix(hashes[row], Hash64(BytesAt(*column, row)));
    } else {
      for (int64_t row = 0; row < column->length; ++row)
        hashes[row] = Mix(hashes[row], WordOf(ScalarAt(column, type, row)));
    }
  }
  return hashes;
}

void KeyRows::Spell(size_t first, size_t end, int64_t row, std::string& bytes) const {
  bytes.clear();
  for (size_t part = first; part < end; ++part) {
    const Type& type = columns_.parts().fields[part].type;
    const Scalar value = ScalarAt(parts_[part], type, row);
    bytes += IsNull(value) ? '\0' : '\1';
    if (const auto* const integer = std::get_if<Int128>(&value)) {
      const bool is_wide = type.kind == TypeKind::kDecimal;
      AppendWord(bytes, static_cast<uint64_t>(is_wide ? *integer >> 64 : *integer) ^ kTopBit);
      if (is_wide) AppendWord(bytes, static_cast<uint64_t>(*integer));
    } else if (const auto* const real = std::get_if<double>(&value)) {
      AppendWord(bytes, SortableBits(*real));
    } else if (const auto* const text = std::get_if<std::string>(&value)) {
      // Two zero bytes end a text, so a zero within it is followed by a one.
      for (size_t at = 0; at <= text->size();) {
        const size_t zero = std::min(text->find('\0', at), text->size());
        bytes.append(*text, at, zero - at).append({'\0', zero < text->size() ? '\1' : '\0'});
        at = zero + 1;
      }
    }
  }
}

}  // namespace lakefeed
