#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace lakefeed {

// How much a table needs a file, from least to most.
enum class Need : uint8_t {
  kOptional,    // the file may be missing without harm
  kVacuumable,  // an old version reads it, but the format's maintenance deletes such files and keeps the version
  kHistory,     // an old version reads it
  kLive,        // the current version reads it
};

// How a relocation gets a file to the new place.
enum class Carriage : uint8_t {
  kCopied,     // copied once, unchanged
  kGrowing,    // copied, and copied again whenever the table has changed
  kRewritten,  // written anew by the format's TableMove
};

// A file that a table's metadata names, or that is part of it.
struct NamedFile {
  std::string path;  // for FileAccess
  Need need = Need::kLive;
  Carriage carriage = Carriage::kCopied;
  int64_t bytes = -1;  // the size that the metadata states, or -1
  int64_t rows = -1;   // the row count that the metadata states, or -1
  bool is_parquet = false;
  std::string fault = {};  // why the file could not be read, if that was tried and failed
};

// Receives the files of a table. Must be thread-safe.
using NamedFileVisitor = std::function<void(const NamedFile&)>;

}  // namespace lakefeed
