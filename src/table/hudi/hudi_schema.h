#pragma once

#include <string>
#include <string_view>

#include "base/json.h"
#include "format/types.h"
#include "table/hudi/meta_names.h"
#include "table/hudi/timeline.h"

namespace lakefeed::hudi {

// A table's Avro schema, kept as it was found, so that what lakefeed does not use survives its commits.
class HudiSchema {
 public:
  // Without columns.
  explicit HudiSchema(std::string_view table_name);
  // Nothing if the text has no columns. Throws DamagedFile.
  static std::optional<HudiSchema> Parse(std::string_view text);
  // That of the newest commit up to the time `at`, or of all if that is empty; else the one it was created with.
  static HudiSchema Of(Timeline& timeline, const std::string& at = "");

  const Json& avro() const { return avro_; }
  // With schema-on-read, the same columns under lasting ids. Else empty.
  const std::string& with_ids() const { return with_ids_; }
  bool empty() const { return avro_["fields"].empty(); }

  // `origins` gives, by dotted path, the incoming names of fields that had to be renamed. Throws kConfig, naming
  // the column, for a type that we cannot write.
  Schema Writable(const Properties& origins) const;
  // Adds the columns and members that are new, and notes their origins, as empty if they keep their names.
  // Hudi's delete flag keeps its name only with `takes_upserts`, where no stored row has it set.
  // Throws kConfig for a type that does not fit.
  void Accommodate(const Schema& incoming, Properties& origins, const TableConfig& options, bool takes_upserts = false);
  // Adds what only `other` has. False if files written for `other` could not be read as this schema.
  bool Include(const HudiSchema& other);

 private:
  Json avro_;
  std::string with_ids_;
};

}  // namespace lakefeed::hudi
