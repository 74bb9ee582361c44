#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/range_cache.h"
#include "storage/runtime.h"
#include "table/table_address.h"

namespace lakefeed {

// One of a table's files cannot be decoded. Unlike a DamagedFile, its message names the file and the way out.
class DamagedTableFile : public Error {
 public:
  DamagedTableFile(std::string_view file, std::string_view cause, std::string_view way_out)
      : Error(ErrorKind::kData, "the table's file {} is damaged: {}; {}", file, cause, way_out) {}
};

// Strips the scheme and the authority from a URI. A path that has none is returned as it is.
std::string_view WithoutAuthority(std::string_view path);

// Runs `work`. Returns the cause if it throws DamagedFile or Json::exception, and nothing if it succeeds.
std::optional<std::string> DamageIn(const std::function<void()>& work);

// Reaches files by the paths that a table's metadata gives them, which are never percent-encoded. Thread-safe.
class FileAccess {
 public:
  using OpenFile = OpenObject;  // its reader must not outlive the FileAccess
  // May add to the storage options what a catalog knows of a place, such as credentials. Returns a name that is equal
  // for places with equal options, so that they can share a store.
  using OptionsHook = std::function<std::string(const Location&, StorageOptions&)>;

  // `runtime` must outlive this object.
  FileAccess(const TableAddress& address, const Runtime& runtime);
  // For files that are no table's, and whose paths are keys of `store`. Of `address`, only `way_out` and `copies`
  // count.
  FileAccess(std::shared_ptr<ObjectStore> store, const TableAddress& address, const Runtime& runtime);

  // Not thread-safe: set the hook before other threads use this object.
  void SetOptionsHook(OptionsHook hook) { hook_ = std::move(hook); }
  bool has_mappings() const { return !mappings_.empty(); }
  // The location that a path stands for, after the longest path mapping that applies.
  Location Locate(std::string_view path) const;
  // Whether two paths name one file. A path without a scheme may stand for one with any, as it does in Hadoop.
  bool IsSameFile(std::string_view a, std::string_view b) const;
  // The store for a folder, which is opened once and then shared. Without `may_borrow`, the store uses no credentials
  // that the options hook lends.
  std::shared_ptr<ObjectStore> StoreAt(const Location& root, bool may_borrow = true);

  // The store that holds a file, and its key there.
  std::pair<std::shared_ptr<ObjectStore>, std::string> Reach(const Location& file);

  // Opens a file for ranged reads. Throws kData, with advice for the user, if the file is missing.
  OpenFile Open(std::string_view path);
  // Reads a whole file. Throws kData, with advice for the user, if the file is missing.
  std::string Read(std::string_view path);
  // Reads a whole file of rows, through TableAddress::copies if that is set and the file is remote. Throws kData if the
  // file is missing.
  std::string ReadData(std::string_view path);
  // Reads a range of a file. Throws kData if the file is missing, and DamagedFile if it is too short.
  std::string Read(std::string_view path, int64_t offset, int64_t bytes);

  void Write(std::string_view path, std::string_view bytes);
  void Delete(std::string_view path);

  // Throws kData for history that is needed and no longer there. The message is `cause`, followed by the address's
  // advice.
  [[noreturn]] void ThrowGone(std::string_view cause) const;
  // Runs `work`, and turns a DamagedFile or Json::exception into a DamagedTableFile that names `path`.
  void Decoding(std::string_view path, const std::function<void()>& work) const;

 private:
  std::pair<std::shared_ptr<ObjectStore>, std::string> Reach(std::string_view path);
  std::shared_ptr<ObjectStore> OpenOnce(const Location& root, const Location& place, bool may_borrow);
  [[noreturn]] void ThrowMissing(std::string_view path) const;

  const Runtime& runtime_;
  StorageOptions storage_;
  Location home_;
  std::vector<PathMapping> mappings_;
  std::string way_out_;
  OptionsHook hook_;
  std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, std::shared_ptr<ObjectStore>> stores_;
  std::shared_ptr<RangeCache> copies_;
  std::shared_ptr<ObjectStore> only_store_;  // if set, paths are its keys
};

}  // namespace lakefeed
