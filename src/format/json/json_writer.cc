#include "format/json/json_writer.h"

#include "base/text.h"
#include "format/arrow_util.h"

namespace lakefeed {

void AppendJson(std::string& out, const Array& array, const Type& type, int64_t row) {
  if (IsNullAt(*array, row)) {
    out += "null";
  } else if (type.kind == TypeKind::kStruct) {
    out += '{';
    for (size_t i = 0; i < type.fields.size(); ++i) {
      if (i > 0) out += ',';
      AppendJsonString(out, type.fields[i].name);
      out += ':';
      AppendJson(out, array->child_data[i], type.fields[i].type, array->offset + row);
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
        if (key_type.is_nested()) AppendJson(key, items->child_data[0], key_type, items->offset + item);
        AppendJsonString(out,
                         key_type.is_nested()
                             ? key
                             : ScalarText(ScalarAt(items->child_data[0], key_type, items->offset + item), key_type));
        out += ':';
        AppendJson(out, items->child_data[1], type.fields[1].type, items->offset + item);
      } else {
        AppendJson(out, items, type.fields[0].type, item);
      }
    }
    out += is_map ? '}' : ']';
  } else if (type.is_text()) {
    AppendJsonString(out, BytesAt(*array, row));
  } else if (const std::string text = ScalarText(ScalarAt(array, type, row), type);
             type.is_number() || type.kind == TypeKind::kBool) {
    out += text;
  } else {
    AppendJsonString(out, text);
  }
}

}  // namespace lakefeed
