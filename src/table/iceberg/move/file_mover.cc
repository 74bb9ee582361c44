#include "table/iceberg/move/file_mover.h"

#include "base/checksum.h"
#include "base/text.h"
#include "table/iceberg/move/delete_rewriter.h"

namespace lakefeed::iceberg {

std::string FileMover::PathOfKey(std::string_view key) const {
  return key.empty() ? terms_.to_spelling : fmt::format("{}/{}", terms_.to_spelling, key);
}

std::string FileMover::NewPath(const std::string& path) const {
  const Location file = access_.Locate(path);
  return Stays(file) ? path : PathOfKey(terms_.placement.KeyOf(file));
}

std::string FileMover::NewFolder(const std::string& folder, std::string_view fallback) const {
  const Location place = access_.Locate(folder);
  if (Stays(place)) return folder;
  if (std::ranges::contains(terms_.placement.roots(), place)) return PathOfKey("");
  return PathOfKey(terms_.placement.KeyInside(place).value_or(std::string(fallback)));
}

// Deletes may spell a data file's path with a host where its entry has none, or the reverse.
std::string FileMover::NewPathOfData(const std::string& path) const {
  if (path.empty()) return path;
  const std::string other = path.starts_with('/') ? authority_ + path : std::string(WithoutAuthority(path));
  return NewPath(other.empty() || IsWhole(path) || !IsWhole(other) ? path : other);
}

void FileMover::Write(const std::string& new_path, std::string_view bytes) const {
  const auto [store, key] = terms_.access->Reach(terms_.access->Locate(new_path));
  if (store->Get(key) != bytes) store->Put(key, bytes);
}

std::optional<FileMover::MovedDeletes> FileMover::MoveDeleteFile(const std::string& path,
                                                                 const std::string& format) const {
  const bool stays = Stays(access_.Locate(path));
  if (!stays && !IsWhole(path)) return std::nullopt;
  if (format != "parquet" && format != "puffin") {
    throw Error(
        ErrorKind::kConfig,
        "the position deletes in {} are in the format {}, and lakefeed rewrites only Parquet; rewrite them with "
        "another engine",
        path, format);
  }
  RewrittenDeletes deletes;
  access_.Decoding(path, [&] {
    const PathChange change = std::bind_front(&FileMover::NewPathOfData, this);
    deletes =
        format == "parquet" ? RewritePositions(access_.Open(path), change) : RewritePuffin(access_.Read(path), change);
  });
  if (stays && !deletes.has_changed) return MovedDeletes{path};
  // A file that the table uses is not overwritten.
  const std::string new_path =
      stays ? fmt::format("{}-{:016x}.{}", path.substr(0, path.rfind('.')), Hash64(deletes.bytes), format)
            : NewPath(path);
  Write(new_path, deletes.bytes);
  return MovedDeletes{new_path, std::ssize(deletes.bytes), format == "parquet", deletes.lower_path, deletes.upper_path};
}

void FileMover::MoveDeletes(const Metadata& table, const std::map<std::string, std::string>& position_files,
                            SizeFinder size_of) {
  size_of_ = std::move(size_of);
  const std::string location = table.location();
  authority_ = location.substr(0, location.size() - WithoutAuthority(location).size());
  std::vector<std::pair<std::string, std::string>> files;
  std::ranges::copy_if(position_files, std::back_inserter(files),
                       [&](const auto& file) { return !deletes_.contains(file.first); });
  std::vector<std::optional<MovedDeletes>> moved(files.size());
  ParallelFor(files.size(), terms_.transfers,
              [&](size_t i) { moved[i] = MoveDeleteFile(files[i].first, files[i].second); });
  for (size_t i = 0; i < files.size(); ++i) {
    if (auto& deletes = moved[i]) deletes_.emplace(files[i].first, std::move(*deletes));
  }
}

bool FileMover::Move(EntryFile& file) const {
  if (file.referenced_file) file.referenced_file = NewPathOfData(*file.referenced_file);
  if (!file.names_paths()) {
    const Location place = access_.Locate(file.path);
    if (Stays(place)) return true;
    const std::string key = terms_.placement.KeyOf(place);
    file.path = PathOfKey(key);
    const auto bytes = file.is_live() ? size_of_(key) : file.bytes;
    file.bytes = bytes.value_or(file.bytes);
    return bytes.has_value();
  }
  const auto found = deletes_.find(file.path);
  if (found == deletes_.end() && file.is_live()) return false;
  if (found != deletes_.end() && found->second.path == file.path) return true;
  file.path = found == deletes_.end() ? NewPath(file.path) : found->second.path;
  if (found != deletes_.end()) {
    file.bytes = found->second.bytes;
  } else if (const auto [store, key] = terms_.access->Reach(terms_.access->Locate(file.path));
             const auto earlier = store->Stat(key)) {
    // So that a manifest comes out as it did when an earlier move published it.
    file.bytes = earlier->size;
  }
  file.has_new_layout = EqualsIgnoringCase(file.format, "parquet");
  if (file.is_live() && found->second.is_parquet) {
    if (file.lower_path) file.lower_path = found->second.lower_path;
    if (file.upper_path) file.upper_path = found->second.upper_path;
  } else {
    // A lower and an upper bound that differ may have been truncated, and so need not be paths. They are dropped.
    file.lower_path = file.upper_path = file.lower_path && file.lower_path == file.upper_path
                                            ? std::optional(NewPathOfData(*file.lower_path))
                                            : std::nullopt;
  }
  return true;
}

}  // namespace lakefeed::iceberg
