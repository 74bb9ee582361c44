#include "format/json/json_writer.h"

#include "base/text.h"
#include "format/arrow_util.h"

namespace lakefeed {
namespace {

template <bool kStrict>
void Append(std::string& out, const Array& array, const Type& type, int64_t row) {
  if (IsNullAt(*array, row)) {
    out += "null";
  } else if (type.kind == TypeKind::kStruct) {
    out += '{';
    for (size_t i = 0; i < type.fields.size(); ++i) {
      if (i > 0) out += ',';
      AppendJsonString(out, type.fields[i].name);
      out += ':';
      Append<kStrict>(out, array->child_data[i], type.fields[i].type, array->offset + row);
    }
    out += '}';
  } else if (type.is_nested()) {
    const bool is_map = type.kind == TypeKind::kMap;
    const Array& items = array->child_data[0];
    const auto* const offsets = array->GetValues<int32_t>(1);
    out += is_map ? '{' : '[';
    for (int64_t item = offsets[row]; item < offsets[row + 1]; ++item) {
      if (item > offsets[row]) out += ',';
      if (is_map) {
        const Type& key_type = type.fields[0].type;
        std::string key;
        if (key_type.is_nested()) Append<kStrict>(key, items->child_data[0], key_type, items->offset + item);
        AppendJsonString(out,
                         key_type.is_nested()
                             ? key
                             : ScalarText(ScalarAt(items->child_data[0], key_type, items->offset + item), key_type));
        out += ':';
        Append<kStrict>(out, items->child_data[1], type.fields[1].type, items->offset + item);
      } else {
        Append<kStrict>(out, items, type.fields[0].type, item);
      }
    }
    out += is_map ? '}' : ']';
  } else if (kStrict && type.kind == TypeKind::kJson) {
    for (const char c : BytesAt(*array, row)) out += IsSpace(c) ? ' ' : c;
  } else if (type.is_text()) {
    AppendJsonString(out, BytesAt(*array, row));
  } else if (const std::string text = ScalarText(ScalarAt(array, type, row), type);
             type.kind == TypeKind::kBool || (type.is_number() && (!kStrict || IsDigit(text.back())))) {
    out += text;
  } else {
    AppendJsonString(out, text);
  }
}

}  // namespace

void AppendJson(std::string& out, const Array& array, const Type& type, int64_t row) {
  Append<false>(out, array, type, row);
}

void AppendStrictJson(std::string& out, const Array& array, const Type& type, int64_t row) {
  Append<true>(out, array, type, row);
}

std::optional<std::string> ValueText(const Array& array, const Type& type, int64_t row) {
  if (IsNullAt(*array, row)) return std::nullopt;
  if (!type.is_nested()) return ScalarText(ScalarAt(array, type, row), type);
  std::string text;
  AppendStrictJson(text, array, type, row);
  return text;
}

}  // namespace lakefeed
