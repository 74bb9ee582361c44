#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace lakefeed {

// What it means if a file is gone.
enum class Need : uint8_t {
  kOptional,
  kVacuumable,  // an old version reads it, but the format's clean-up deletes such files and keeps the version
  kHistory,     // an old version reads it
  kLive,
};

// How a file gets to another place.
enum class Carriage : uint8_t {
  kCopied,
  kGrowing,    // copied, and again whenever the table has changed
  kRewritten,  // by its format
};

// A file that a table's metadata names, or that is part of it.
struct NamedFile {
  std::string path;  // for FileAccess
  Need need = Need::kLive;
  Carriage carriage = Carriage::kCopied;
  int64_t bytes = -1;  // as recorded, if it is
  int64_t rows = -1;
  bool is_parquet = false;
  std::string fault = {};  // why it could not be read
};

// Thread-safe.
using NamedFileVisitor = std::function<void(const NamedFile&)>;

}  // namespace lakefeed
