#pragma once

#include <string>
#include <vector>

#include "base/clock.h"
#include "base/json.h"
#include "format/types.h"
#include "table/delta/delta_log.h"
#include "table/table.h"

namespace lakefeed::delta {

inline constexpr const char* kIdKey = "delta.columnMapping.id";
inline constexpr const char* kPhysicalNameKey = "delta.columnMapping.physicalName";

// A `schemaString`, with a list of fields, and ids that are small whole numbers. Throws DamagedFile or Json::exception.
Json ParseSchemaText(const std::string& text);

// "long" or "decimal(9,2)"; nothing for a nested type, or one that we lack.
std::optional<Type> ScalarTypeNamed(const std::string& name);

// A table's schema, for writing. It is kept as its JSON, so that changing it keeps whatever we do not understand.
class DeltaSchema {
 public:
  // Empty if the snapshot has no schema yet. Throws kConfig for a column that we cannot write.
  explicit DeltaSchema(const Snapshot& snapshot);

  // Under the names that users see; a renamed field's key() is its incoming name. Void columns are left out.
  Schema Logical() const;
  // The same fields under the names and ids that data files, statistics and partition values use.
  Schema Physical() const;

  // How the table fills a column by itself.
  struct Computation {
    std::string generated_as;  // empty if it is not generated
    bool has_default;
  };
  // One for each column of Logical().
  std::vector<Computation> Computations() const;

  // Their paths lead through Logical().
  std::vector<Constraint> Constraints() const;

  // Adds each field of `incoming`, at any depth, that is missing. Throws kConfig where a type does not
  // convert to the table's. Times without a zone are stored as UTC unless `keep_local_times`.
  void Accommodate(const Schema& incoming, bool keep_local_times, Random& random);
  void AddGeneratedColumn(const std::string& name, const Type& type, const std::string& expression, Random& random);

  // Writes the schema, and the highest column id, into a metaData action. False if that changed nothing.
  bool StoreIn(Json& metadata) const;

 private:
  class Editor;

  std::string StorableName(std::string_view name) const;

  Json root_;
  bool maps_columns_;
  bool has_change_feed_;
  int64_t max_column_id_ = 0;
  bool changed_ = false;
};

}  // namespace lakefeed::delta
