#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/object_store.h"

namespace lakefeed::hudi {

using Properties = std::map<std::string, std::string>;

// Java's properties syntax.
Properties ParseProperties(std::string_view text);
std::string FormatProperties(const Properties& properties);

inline constexpr const char* kConfigKey = ".hoodie/hoodie.properties";

// What hoodie.properties says of a table.
class TableConfig {
 public:
  TableConfig() = default;
  explicit TableConfig(Properties properties) : properties_(std::move(properties)) {}

  // Nothing if there is no table. Throws kConfig for a table version that we lack.
  static std::optional<TableConfig> Load(ObjectStore& store);
  // Keeps what other writers change meanwhile. An empty value removes its key.
  static void Update(ObjectStore& store, const Properties& changes);

  const Properties& properties() const { return properties_; }
  // For the options of a writer, which a pipeline may set apart from the table.
  TableConfig With(const Properties& overrides) const;
  bool IsOverridden(const std::string& key) const { return overrides_.contains(key); }

  // An empty value counts as none. The last two throw kConfig for one of another kind.
  std::string Text(const std::string& key, std::string_view fallback = "") const;
  std::vector<std::string> List(const std::string& key) const;
  bool IsTrue(const std::string& key, bool fallback = false) const;
  int64_t Number(const std::string& key, int64_t fallback) const;
  // The keys that start so, without that start.
  Properties Below(std::string_view prefix) const;

  int64_t version() const { return Number("hoodie.table.version", 0); }
  bool has_first_layout() const { return version() < 8; }
  bool is_merge_on_read() const { return Text("hoodie.table.type") == "MERGE_ON_READ"; }
  bool has_meta_values() const { return IsTrue("hoodie.populate.meta.fields", true); }
  bool is_hive_style() const { return IsTrue("hoodie.datasource.write.hive_style_partitioning"); }
  bool escapes_partitions() const { return IsTrue("hoodie.datasource.write.partitionpath.urlencode"); }
  bool drops_partition_columns() const { return IsTrue("hoodie.datasource.write.drop.partition.columns"); }
  // Both end in '/'.
  std::string timeline_folder() const;
  std::string archive_folder() const;
  std::vector<std::string> key_fields() const { return List("hoodie.table.recordkey.fields"); }
  std::vector<std::string> ordering_fields() const;
  // Without the kind that the custom key generator puts after each.
  std::vector<std::string> partition_fields() const;
  // SIMPLE, COMPLEX, NON_PARTITION, TIMESTAMP or CUSTOM; else the name that the table gives.
  std::string key_generator() const;

 private:
  Properties properties_;
  Properties overrides_;
};

}  // namespace lakefeed::hudi
