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

// The values of hoodie.record.merge.strategy.id that need no Java.
inline constexpr std::string_view kEventTimeStrategy = "eeb8d96f-b1e4-49fd-bbf8-28ac514178e5";
inline constexpr std::string_view kCommitTimeStrategy = "ce9acb64-bde0-424c-9b91-f6ebba25356d";

}  // namespace lakefeed::hudi
