#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/checksum.h"
#include "base/error.h"
#include "base/location.h"
#include "storage/part_uploads.h"

namespace lakefeed {

// One version of an object, as a listing or Stat describes it.
struct ObjectInfo {
  std::string key;
  int64_t size = 0;
  int64_t modified_ms = 0;
  // An opaque tag that changes whenever the bytes do, and may change when they do not.
  std::string version;
  // Tells this object from an earlier one of the same name that was deleted or replaced, even with equal bytes.
  uint64_t birth = 0;
  // The MD5 of the bytes, if the store tells it. For some encrypted objects in S3, a listing gives a wrong one, and
  // Stat gives none.
  std::optional<Md5::Digest> md5 = {};
  // When the name last came into use. It is set only where `birth` changes with every write, as it does on Azure.
  std::optional<int64_t> created_ms = {};

  // Whether both describe the same version of an object. Keys are not compared.
  bool IsSameAs(const ObjectInfo& other) const {
    return version == other.version && size == other.size && birth == other.birth;
  }
};

struct ListOptions {
  std::string folder = {};       // empty, or ending in '/'
  std::string start_after = {};  // only keys that sort after this one
  // Called with each subfolder, ending in '/'. If set, the listing does not descend.
  std::function<void(std::string)> on_folder = {};
  // Lets the listing leave out size, time and version where they cost a request each.
  bool keys_only = false;
};

enum class PutOutcome {
  kCreated,
  kTaken,    // the key exists, perhaps from an earlier attempt of ours
  kUnknown,  // the write may have landed, or may yet land; delete nothing that it refers to
};

// An object was removed or replaced after it was listed.
class ObjectChanged : public Error {
 public:
  ObjectChanged(std::string_view where, bool vanished)
      : Error(ErrorKind::kUnavailable, "{} was {} while it was being read", where, vanished ? "removed" : "replaced"),
        vanished_(vanished) {}
  // True if the object was removed, and false if it was replaced.
  bool vanished() const { return vanished_; }

 private:
  bool vanished_;
};

// An object lies in an archive tier, where it cannot be read until someone restores it.
class ObjectArchived : public DamagedFile {
 public:
  explicit ObjectArchived(std::string_view where)
      : DamagedFile("{} is archived, and cannot be read until it is restored", where) {}
};

// Ranged reads of one version of an object. Thread-safe.
class ObjectReader {
 public:
  virtual ~ObjectReader() = default;
  // Fills `out`, which must lie within the listed size. Throws ObjectChanged or ObjectArchived.
  virtual void ReadAt(int64_t offset, std::span<char> out) = 0;
  // Whether the object is a local file that was longer when it was opened than when it was listed.
  virtual bool has_grown() const { return false; }
};

// An object on its way up. Nothing shows under its key until Finish(), and then all of it, durably.
// Destroying an unfinished upload abandons it. One thread at a time.
class Upload {
 public:
  virtual ~Upload() = default;
  // Tells the upload about how large the object will be, so that its parts can all be of one size. The call is
  // optional, and must come before the first Append.
  virtual void Expect(int64_t /*bytes*/) {}
  // Adds bytes to the end of the object. May return before they are sent.
  virtual void Append(std::string_view bytes) = 0;
  // Hands all bytes to the store, and returns the id by which any process can abort the upload. Finish then fails if
  // one has, so a run that was paused cannot make the object appear late. The call is optional; it is meant for an
  // upload from StartFencedUpload, after the last Append.
  virtual std::string Prepare() = 0;
  virtual void Finish() = 0;
  // Memory held for bytes not yet sent.
  virtual int64_t buffered_bytes() const = 0;
};

// The objects below one location; keys are relative to it. Thread-safe. Transient faults are retried inside; what is
// left is thrown as kUnavailable, or as kConfig where waiting cannot help. A reply counts only if it proves what was
// asked: one that is empty, cut short or from another server is a transient fault, whatever its status.
class ObjectStore {
 public:
  virtual ~ObjectStore() = default;

  virtual const Location& root() const = 0;
  // Names an object in a message.
  std::string Describe(std::string_view key) const { return root().Child(key).ToString(); }

  // Visits objects in no fixed order, a page at a time. A folder that does not exist is empty.
  virtual void List(const ListOptions& options, const std::function<void(ObjectInfo)>& visit) = 0;
  // Describes the object at `key`, or returns nothing if there is none.
  virtual std::optional<ObjectInfo> Stat(std::string_view key) = 0;
  // Reads the whole object at `key`, or returns nothing if there is none.
  virtual std::optional<std::string> Get(std::string_view key) = 0;
  // Opens the listed version of an object for ranged reads. Throws ObjectChanged, here or at a read, if that version is
  // gone. A local file may have grown.
  virtual std::unique_ptr<ObjectReader> Open(const ObjectInfo& object) = 0;

  // Creates or replaces an object. Every kind of put is durable on return, and readers see the whole object or none of
  // it.
  virtual void Put(std::string_view key, std::string_view bytes) = 0;
  // Creates an object atomically, unless its key exists.
  [[nodiscard]] virtual PutOutcome PutIfAbsent(std::string_view key, std::string_view bytes) = 0;
  // Replaces the object if it is still the listed version, and returns kTaken if it is not. An object that is deleted
  // during the call may come back.
  [[nodiscard]] virtual PutOutcome PutIfUnchanged(const ObjectInfo& listed, std::string_view bytes) = 0;
  // Starts to write an object piece by piece. The store must outlive the upload.
  virtual std::unique_ptr<Upload> StartUpload(std::string_view key) = 0;
  // Starts an upload on which Prepare will be called, so that another process can stop it by an abort. Some stores need
  // a second copy of the bytes to let an abort stop a Finish that has begun.
  virtual std::unique_ptr<Upload> StartFencedUpload(std::string_view key) { return StartUpload(key); }
  // Copies the listed version of an object in `from` to `key`, inside the service. Returns false, with nothing done, if
  // `from` is another service or has other access, or the service refuses the copy. Throws ObjectChanged.
  [[nodiscard]] virtual bool CopyFrom(ObjectStore& from, const ObjectInfo& object, std::string_view key) = 0;
  // Deletes an object. Deleting one that does not exist succeeds.
  virtual void Delete(std::string_view key) = 0;
  // Deletes an object only if it is still the listed version. Where the store has no conditional delete, this checks
  // first and then deletes, which is not atomic.
  virtual void DeleteIfUnchanged(const ObjectInfo& listed);
  // Removes a folder that holds nothing, where folders exist apart from their objects.
  virtual void DeleteFolder(std::string_view /*folder*/) {}

  // The store's interface for uploads that another process can continue or finish.
  virtual PartUploads& parts() = 0;
  // The interface for finishing uploads that another program began with the vendor's multipart protocol. It takes the
  // ids and tags that the Rust crate object_store keeps. These uploads may be missing from ListUploads.
  virtual PartUploads& foreign_parts() { return parts(); }

  // Lists the unfinished uploads that any process began through StartUpload or parts().
  virtual std::vector<OpenUpload> ListUploads() = 0;
  // Abandons an upload. Succeeds, and leaves the object alone, if the upload was finished or aborted before.
  virtual void AbortUpload(const OpenUpload& upload) = 0;
};

// Every object that the options select, sorted by key.
std::vector<ObjectInfo> ListSorted(ObjectStore& store, const ListOptions& options);
// Lists objects until `is_enough` returns true for one, and returns whether it did.
bool ListUntil(ObjectStore& store, const ListOptions& options, const std::function<bool(ObjectInfo)>& is_enough);

// Creates `key` unless it exists, and resolves an unknown outcome by reading the object back. Returns true if the
// object now holds `bytes`, and false if it holds others. Throws kUnavailable if the outcome stays unknown.
[[nodiscard]] bool CreateObject(ObjectStore& store, std::string_view key, std::string_view bytes);

// Computes an object's new bytes from its present ones. It gets nothing if there is no object, and returns nothing to
// leave the object as it is. It may be called several times, also with its own result.
using ObjectChange = std::function<std::optional<std::string>(const std::optional<std::string>&)>;
// Gives an object what `change` makes of its present bytes, with no other writer's change lost. Throws kUnavailable if
// it keeps losing races, or the store does not answer.
void UpdateObject(ObjectStore& store, std::string_view key, const ObjectChange& change);

// An ObjectReader over bytes in memory, which must outlive it.
std::shared_ptr<ObjectReader> ReaderOfBytes(std::string_view bytes);

// Whether a reader may see an object while it is still being written.
inline bool ShowsUnfinishedObjects(const Location& place) { return place.is_local() || place.is_azure(); }

// Throws kConfig if the store ignores the create-if-absent condition. The test writes to `key`, which must exist and
// hold `bytes`.
void RequireConditionalPuts(ObjectStore& store, std::string_view key, std::string_view bytes);

// The CRC-64 of an object's first bytes.
uint64_t ChecksumOf(std::shared_ptr<ObjectReader> object, int64_t bytes);

// Copies inside the service where it can, and otherwise through this process.
void CopyObject(ObjectStore& from, const ObjectInfo& object, ObjectStore& to, std::string_view key);

}  // namespace lakefeed
