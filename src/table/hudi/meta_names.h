#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace lakefeed::hudi {

// They lead every data file, and a commit's schema leaves them out.
inline constexpr std::array<std::string_view, 5> kMetaColumns = {
    "_hoodie_commit_time", "_hoodie_commit_seqno", "_hoodie_record_key", "_hoodie_partition_path", "_hoodie_file_name"};
inline constexpr size_t kRecordKeyColumn = 2;
inline constexpr std::string_view kOperationColumn = "_hoodie_operation";
inline constexpr std::string_view kIsDeletedColumn = "_hoodie_is_deleted";

}  // namespace lakefeed::hudi
