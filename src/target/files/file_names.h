#pragma once

#include <optional>
#include <string>

#include "progress/attempt.h"
#include "storage/runtime.h"
#include "target/files/record.h"
#include "target/target_config.h"

namespace lakefeed::files {

// Throws kConfig for a prefix or suffix that cannot be in the name of a file that readers take.
void CheckFileNames(const FilesSettings& settings);

// Whether a later batch than the record's may give a new file this name.
bool MayBeGivenAgain(std::string_view name, const Record& record);

// Gives out a pipeline's file names: a prefix, a serial number or a UUID of version 7, and a suffix. One thread at a
// time.
class FileNames {
 public:
  // `data` is the target's folder. `data` and `runtime` must outlive this object.
  FileNames(const TargetConfig& config, const std::string& pipeline, ObjectStore& data, const Runtime& runtime);

  // Continues the serial numbers from a committed record, if that has the same prefix and suffix.
  void Resume(const Record& record);
  // Puts the next serial number into a record that is about to be committed.
  void StoreIn(Record& record) const;
  // Returns a new name. Throws kConfig if another pipeline numbers its files with the same prefix and suffix.
  std::string Next();

 private:
  std::string Pattern() const { return prefix_ + "/" + suffix_; }
  int64_t FirstFreeSerial();

  const std::string pipeline_;
  const std::string prefix_;
  const std::string suffix_;
  const bool is_serial_;
  ObjectStore& data_;
  const Runtime& runtime_;
  std::optional<int64_t> next_serial_;
};

}  // namespace lakefeed::files
