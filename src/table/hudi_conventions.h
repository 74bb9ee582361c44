#pragma once

#include <array>
#include <set>
#include <string>
#include <string_view>

// All that the layers above may know of Hudi, for running Hudi Streamer's jobs and sharing their progress.
namespace lakefeed::hudi {

// They lead every data file, and a commit's schema leaves them out.
inline constexpr std::array<std::string_view, 5> kMetaColumns = {
    "_hoodie_commit_time", "_hoodie_commit_seqno", "_hoodie_record_key", "_hoodie_partition_path", "_hoodie_file_name"};

// The values of hoodie.record.merge.strategy.id that need no Java.
inline constexpr std::string_view kEventTimeStrategy = "eeb8d96f-b1e4-49fd-bbf8-28ac514178e5";
inline constexpr std::string_view kCommitTimeStrategy = "ce9acb64-bde0-424c-9b91-f6ebba25356d";

// Among a commit's notes: the pipeline that made it. Other writers' commits lack it.
inline constexpr const char* kWriterKey = "lakefeed.writer";

// Which of a table's writes have been read. Writes complete in any order, and the first layout does not record
// when, so one time is not enough: the recent ones are named.
struct Position {
  // For a reader that knows only the requested time of the last write that it took, or the completion time.
  static Position AfterRequested(const std::string& time);
  static Position AfterCompleted(const std::string& time);
  static Position Parse(const std::string& text);
  std::string Encode() const;

  // `completed_at` may be empty.
  bool Covers(const std::string& time, const std::string& completed_at = "") const;
  // The requested time of the last one; empty if there is none.
  std::string newest() const { return read.empty() ? "" : *read.rbegin(); }

  std::string floor;                  // all before it were read, except the next
  std::set<std::string> unread = {};  // known ones before the last that was read
  std::set<std::string> read = {};    // from the floor on
  std::string completed = {};         // none that completed after this was read; empty if unknown
};

// Says of a table that lakefeed made that its keys are unique only within a partition. Hudi would refuse a writer whose
// index differs from one that the table names, so this names none.
inline constexpr const char* kUsualIndexKey = "lakefeed.key-within-partition";

}  // namespace lakefeed::hudi
