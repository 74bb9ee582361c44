#pragma once

#include <cstddef>
#include <string_view>

#include "table/hudi_conventions.h"

namespace lakefeed::hudi {

inline constexpr size_t kRecordKeyColumn = 2;  // the index of _hoodie_record_key in kMetaColumns
// The column in which a changelog table flags each record's kind of change.
inline constexpr std::string_view kOperationColumn = "_hoodie_operation";
// The column that makes a record delete its key where it is true.
inline constexpr std::string_view kIsDeletedColumn = "_hoodie_is_deleted";

}  // namespace lakefeed::hudi
