#pragma once

#include "format/infer/shape.h"
#include "source/records/record_options.h"

namespace lakefeed {

// Works out one batch's schema from what is declared, what was committed, what the target has, the
// hints, and what the records hold; each of these gives way to those before it.
class SourceSchema {
 public:
  // `config` must outlive it. `input` names the records in a message, such as "the files of /data".
  SourceSchema(const RecordOptions& config, std::string input, const Schema& committed, const Schema& target_columns);

  // What becomes of a field that the schema lacks. Before there is any schema, it is added.
  NewColumns new_columns() const { return new_columns_; }
  // There is nothing to decode with until some records have been looked at.
  bool needs_sample() const { return known_.fields.empty(); }

  struct Resolved {
    Schema schema;
    std::vector<std::string> warnings;
  };
  // `shared` is the shape of the values that whole files share; these always become columns.
  Resolved Resolve(Shape records, const Shape& shared, bool with_rescue_column) const;

  // Throws kData.
  void RequireWithinLimit(size_t columns) const;

 private:
  const RecordOptions& config_;
  std::string input_;
  NewColumns new_columns_;
  Schema known_;
  Schema undeclared_;
};

}  // namespace lakefeed
