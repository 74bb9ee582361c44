#include "table/delta/move/log_rewriter.h"

#include "base/text.h"
#include "format/arrow_util.h"
#include "format/parquet/parquet_reader.h"
#include "format/parquet/parquet_writer.h"
#include "table/delta/deletion_vector.h"

namespace lakefeed::delta {
namespace {

// Changes members of the structs in a checkpoint's rows, and remembers whether any value differs.
class StructEditor {
 public:
  // Takes a member's value and the text of its guide, another member of the same struct. Returns the new value.
  using Change = std::function<Scalar(const Scalar&, const std::string&)>;

  bool has_changed() const { return has_changed_; }

  // Runs `edit` on a copy of the member, if the struct has it.
  static void Within(Array& parent, const Type& type, std::string_view name,
                     const std::function<void(Array&, const Type&)>& edit) {
    const auto member = type.Match(name);
    if (!member) return;
    parent = parent->Copy();
    edit(parent->child_data[*member], type.fields[*member].type);
  }

  // Applies `change` to the member `name`, except in rows where the member `guide_name` is null or empty.
  void Replace(Array& parent, const Type& type, std::string_view name, std::string_view guide_name,
               const Change& change) {
    const auto guide = type.Match(guide_name);
    if (!guide || !type.fields[*guide].type.is_text()) return;
    const Array guides = parent->child_data[*guide];
    Within(parent, type, name, [&](Array& column, const Type& column_type) {
      std::vector<Scalar> values(column->length);
      for (int64_t row = 0; row < column->length; ++row) {
        values[row] = ScalarAt(column, column_type, row);
        if (IsNull(values[row]) || IsNullAt(*guides, row) || BytesAt(*guides, row).empty()) continue;
        Scalar changed = change(values[row], std::string(BytesAt(*guides, row)));
        has_changed_ |= changed != values[row];
        values[row] = std::move(changed);
      }
      column = ArrayOf(column_type, values);
    });
  }

 private:
  bool has_changed_ = false;
};

}  // namespace

std::string LogRewriter::NewPath(const std::string& uri) const {
  const std::string key = terms_.placement.KeyOf(access_.Locate(log_.PathOf({{"path", uri}})));
  return !IsAbsolute(uri) && key == PercentDecode(uri) ? uri : PercentEncode(key, "-._~/=");
}

std::string LogRewriter::NewVectorPath(const std::string& storage_type, const std::string& text) const {
  const std::string path = VectorPath({{"storageType", storage_type}, {"pathOrInlineDv", text}}, log_.store().root());
  if (path.empty()) return text;
  const std::string key = terms_.placement.KeyOf(access_.Locate(path));
  if (storage_type == "p") {
    return (terms_.to.path.is_local() ? "file://" : "") +
           PercentEncode(fmt::format("{}/{}", terms_.to_spelling, key), "-._~/=:@");
  }
  if (log_.store().Describe(key) == path) return text;
  throw Error(ErrorKind::kConfig,
              "the deletion vector {} belongs in the table's folder; put it there, and map no path to it", path);
}

std::optional<int64_t> LogRewriter::SidecarBytes(std::string_view uri) const {
  const auto found = sidecar_bytes_.find(PercentDecode(BaseName(uri)));
  return found == sidecar_bytes_.end() ? std::nullopt : std::optional(found->second);
}

bool LogRewriter::Move(const std::string& name, Json& action) const {
  bool has_changed = false;
  const auto set = [&](Json& member, const Json& value) { has_changed |= std::exchange(member, value) != value; };
  if (name == "sidecar") {
    const std::string uri = action.at("path");
    set(action["path"], BaseName(uri));
    if (const auto bytes = SidecarBytes(uri)) set(action["sizeInBytes"], *bytes);
  } else if (name == "add" || name == "remove" || name == "cdc") {
    set(action["path"], NewPath(action.at("path")));
    if (const Json& vector = Member(action, "deletionVector"); !vector.is_null())
      set(action["deletionVector"]["pathOrInlineDv"],
          NewVectorPath(vector.at("storageType"), vector.at("pathOrInlineDv")));
  }
  return has_changed;
}

std::optional<std::string> LogRewriter::RewriteJson(std::string_view key, std::string_view text) const {
  if (key.ends_with(".crc")) {
    Json checksum = TryParseJson(text);
    if (!Member(checksum, "allFiles").is_array()) return std::nullopt;
    bool has_changed = false;
    for (Json& add : checksum["allFiles"]) has_changed |= Move("add", add);
    return has_changed ? std::optional(DumpJson(checksum) + "\n") : std::nullopt;
  }
  std::string rewritten;
  bool has_changed = false;
  for (const std::string_view line : SplitText(text, '\n')) {
    if (Trim(line).empty()) continue;
    Json actions = ParseJson(line);
    bool is_moved = false;
    for (const auto& [name, action] : actions.items()) is_moved |= action.is_object() && Move(name, action);
    rewritten.append(is_moved ? DumpJson(actions) : std::string(line)).append("\n");
    has_changed |= is_moved;
  }
  return has_changed ? std::optional(std::move(rewritten)) : std::nullopt;
}

std::optional<std::string> LogRewriter::RewriteParquet(const ObjectInfo& file) const {
  ParquetReader reader(log_.store().Open(file), file.size);
  const Schema& schema = reader.schema();
  std::string bytes;
  ParquetWriter writer(schema, {PageCodec::Kind::kSnappy}, [&](std::string_view more) { bytes += more; });
  StructEditor editor;
  const auto move_file = [&](Array& action, const Type& type) {
    editor.Replace(action, type, "path", "path", [&](const Scalar&, const std::string& uri) { return NewPath(uri); });
    StructEditor::Within(action, type, "deletionVector", [&](Array& vector, const Type& vector_type) {
      editor.Replace(vector, vector_type, "pathOrInlineDv", "storageType",
                     [&](const Scalar& text, const std::string& storage) {
                       return NewVectorPath(storage, std::get<std::string>(text));
                     });
    });
  };
  const auto move_sidecar = [&](Array& action, const Type& type) {
    editor.Replace(action, type, "sizeInBytes", "path", [&](const Scalar& size, const std::string& uri) {
      return SidecarBytes(uri).transform([](int64_t now) { return Scalar(Int128{now}); }).value_or(size);
    });
    editor.Replace(action, type, "path", "path",
                   [](const Scalar&, const std::string& uri) { return std::string(BaseName(uri)); });
  };
  for (int group = 0; group < reader.row_groups(); ++group) {
    reader.Read(group, 4 * kMiB, [&](RowBatch rows) {
      StructEditor::Within(rows, schema, "add", move_file);
      StructEditor::Within(rows, schema, "remove", move_file);
      StructEditor::Within(rows, schema, "sidecar", move_sidecar);
      writer.Append(rows, 0, LengthOf(rows));
    });
  }
  writer.Finish();
  return editor.has_changed() ? std::optional(std::move(bytes)) : std::nullopt;
}

}  // namespace lakefeed::delta
