#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "source/files/file_split.h"
#include "source/files/input_file.h"

namespace lakefeed {

class ParquetReader;

// Thrown out of a split that cannot go on as planned.
struct Found : std::exception {
  explicit Found(FileFinding::Kind found) : kind(found) {}
  FileFinding::Kind kind;
};

// What outlives a split, for the sake of later ones. Thread-safe.
class ScanCache {
 public:
  // The file as an earlier batch left it, if that is where this split starts. It saves inflating up to there again.
  std::unique_ptr<InputFile> TakeOpenFile(const FileSplit& split);
  void KeepOpenFile(std::unique_ptr<InputFile> file);

  // The line breaks before an offset in a plain file. Only a bad record needs this, so it is counted late.
  int64_t LinesBefore(const InputFile& file, const FileSplit& split, int64_t offset);
  void ForgetLines();

 private:
  std::mutex mutex_;
  std::map<std::string, std::unique_ptr<InputFile>> open_files_;
  std::map<std::string, std::map<int64_t, int64_t>> lines_;  // by key and offset
};

// Where the records of a scan go: into rows, or else into a shape.
struct ScanSink {
  RowBuilder* rows = nullptr;
  Shape* shape = nullptr;
  // Gets the record's line, from 1. If it is not set, refusals are passed over.
  std::function<void(int64_t line, std::string_view raw, const Refusal&)> refuse;
  // After each chunk, with its bytes. May throw.
  std::function<void(int64_t)> progress;
};

// Judges the layout, and moves to where ScanText starts reading. Done before that, it starts the fetching early.
void SeekToSplit(InputFile& file, const FileSplit& split);

// Parses the text of one split. Throws as InputFile does, and Found.
FileReach ScanText(InputFile& file, const FileSplit& split, const TextOptions& options, ScanCache& cache,
                   const ScanSink& sink);

uint64_t FingerprintParquet(const InputFile& file, const ParquetReader& reader);

// The entry of a file that `start` passes over.
FileEntry SkipFile(ObjectStore& store, const ObjectInfo& object, const FileSourceConfig& config, int64_t now_ms);

// Checks that a file whose version has changed still starts with what `entry` says was consumed. Returns
// the entry to go on from, or nothing if those bytes were replaced. Throws as InputFile does.
std::optional<FileEntry> Reverify(ObjectStore& store, const ObjectInfo& object, FileEntry entry,
                                  const FileSourceConfig& config);

}  // namespace lakefeed
