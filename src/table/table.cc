#include "table/table.h"

#include "table/delta/delta_table.h"

namespace lakefeed {

std::unique_ptr<Table> OpenTable(std::shared_ptr<ObjectStore> store, std::string_view format, const Runtime& runtime) {
  if (!format.empty() && format != "delta")
    throw Error(ErrorKind::kConfig, "this version of lakefeed writes the format delta, and not {}", format);
  auto table = delta::Open(store, runtime);
  table->Refresh();
  if (table->version() >= 0) return table;
  for (const char* folder : {".hoodie/", "metadata/"}) {
    store->List({.folder = folder, .on_folder = [](const std::string&) {}, .keys_only = true},
                [&](const ObjectInfo& object) {
                  if (const std::string_view other = TableFormatMarkedBy(object.key); !other.empty()) {
                    throw Error(ErrorKind::kConfig,
                                "{} holds a table in the format {}, which this version of lakefeed cannot write",
                                store->root().ToString(), other);
                  }
                });
  }
  return table;
}

std::string_view TableFormatMarkedBy(std::string_view key) {
  if (key.starts_with("_delta_log/")) return "delta";
  if (key.starts_with(".hoodie/")) return "hudi";
  return key.starts_with("metadata/") && key.ends_with(".metadata.json") ? "iceberg" : "";
}

}  // namespace lakefeed
