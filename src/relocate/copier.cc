#include "relocate/copier.h"

#include <algorithm>

#include "base/buffer.h"
#include "base/log.h"
#include "storage/byte_stream.h"

namespace lakefeed::relocate {
namespace {

constexpr int64_t kMemoryBytes = 256 * kMiB;
// A file up to this size is one request each way.
constexpr int64_t kWholeBytes = 8 * kMiB;
// The memory that a streamed copy needs: the blocks that are read ahead, and the parts that are being uploaded.
constexpr int64_t kStreamBytes = 60 * kMiB;
constexpr int kTriesMax = 3;
// Up to this much of the time already spent in requests counts towards the wait that the speed limit asks for.
constexpr double kSlackMs = 50;

void VisitBlocks(ObjectStore& store, const ObjectInfo& object, const std::function<void(std::string_view)>& visit) {
  const auto stream =
      ReadRange(store.Open(object), {.end = object.size, .ahead_until = store.root().is_local() ? 0 : object.size});
  Buffer block;
  char* const bytes = block.Room(kMiB);
  while (const size_t count = stream->Read({bytes, kMiB})) visit({bytes, count});
}

}  // namespace

bool IsKnownCopy(const ObjectInfo& source, const ObjectInfo& there, int64_t vouched_ms) {
  if (source.size != there.size) return false;
  if (source.md5 && there.md5) return source.md5 == there.md5;
  return source.modified_ms <= there.modified_ms && there.modified_ms <= vouched_ms;
}

class Copier::MemoryLease {
 public:
  MemoryLease(Copier& copier, int64_t bytes) : copier_(copier), bytes_(bytes) {
    std::unique_lock lock(copier_.mutex_);
    copier_.memory_freed_.wait(lock, [&] { return copier_.memory_used_ + bytes_ <= kMemoryBytes; });
    copier_.memory_used_ += bytes_;
  }
  MemoryLease(const MemoryLease&) = delete;
  ~MemoryLease() {
    const std::scoped_lock lock(copier_.mutex_);
    copier_.memory_used_ -= bytes_;
    copier_.memory_freed_.notify_all();
  }

 private:
  Copier& copier_;
  int64_t bytes_;
};

class Copier::Transfer {
 public:
  Transfer(Copier& copier, const CopyTask& task, ObjectStore& from, ObjectStore& to)
      : copier_(copier),
        task_(task),
        from_(from),
        to_(to),
        source_(task.object),
        key_(to.root().RelativePath(task.to)) {
    source_.key = from.root().RelativePath(task.from);
  }

  CopyResult Run() {
    result_ = {.bytes = source_.size};
    result_.was_there = task_.may_be_there && IsThere();
    for (int tries = 0; !result_.was_there && !Copy();) {
      copier_.bytes_done_ -= std::exchange(counted_, 0);
      to_.Delete(key_);
      if (++tries == kTriesMax) {
        throw Error(ErrorKind::kUnavailable,
                    "the copy of {} keeps differing from it in size or checksum; check both stores, and run again",
                    task_.from.ToString());
      }
      Warn("the copy of {} differs from it in size or checksum; copying it again", task_.from.ToString());
    }
    copier_.bytes_done_ += source_.size - counted_;
    return result_;
  }

 private:
  Md5::Digest Hash(ObjectStore& store, const ObjectInfo& object) const {
    const MemoryLease lease(copier_, store.root().is_local() ? kMiB : kStreamBytes);
    Md5 md5;
    VisitBlocks(store, object, [&](std::string_view bytes) {
      copier_.runtime_.ThrowIfStopped();
      md5.Add(bytes);
    });
    return md5.Finish();
  }

  // Asks the store for the source's MD5 again, because a listing gives a wrong one for some encrypted objects.
  void ConfirmChecksum() {
    const auto now = from_.Stat(source_.key);
    if (!now || now->version != source_.version) throw ObjectChanged(task_.from.ToString(), !now);
    source_.md5 = now->md5;
  }

  // Whether the destination already has a correct copy. A local file is hashed. Where a remote file has no checksum,
  // its size and modification time decide.
  bool IsThere() {
    const auto there = to_.Stat(key_);
    if (!there || there->size != source_.size) return false;
    if (source_.md5 && source_.md5 != there->md5) ConfirmChecksum();
    if (source_.md5 && there->md5) return result_.has_checksum = source_.md5 == there->md5;
    if (IsKnownCopy(source_, *there, task_.vouched_ms)) return true;
    if ((!source_.md5 && !from_.root().is_local()) || (!there->md5 && !to_.root().is_local()))
      return source_.modified_ms <= there->modified_ms;
    return result_.has_checksum =
               (source_.md5 ? *source_.md5 : Hash(from_, source_)) == (there->md5 ? *there->md5 : Hash(to_, *there));
  }

  // False if the copy came out wrong.
  bool Copy() {
    // The kernel would copy a large file faster than the limit allows.
    result_.is_by_server =
        !(copier_.bytes_per_second_ > 0 && from_.root().is_local()) && to_.CopyFrom(from_, source_, key_);
    if (result_.is_by_server) {
      copier_.Pace(source_.size);
      return Check(nullptr);
    }
    if (source_.size > kWholeBytes) return Stream();
    const MemoryLease lease(copier_, source_.size);
    Buffer bytes;
    from_.Open(source_)->ReadAt(0, {bytes.Extend(source_.size), static_cast<size_t>(source_.size)});
    copier_.Pace(source_.size);
    to_.Put(key_, bytes.view());
    return Check([&] { return Md5::Of(bytes.view()); });
  }

  bool Stream() {
    const MemoryLease lease(copier_, std::min(kStreamBytes, 2 * source_.size));
    const auto upload = to_.StartUpload(key_);
    upload->Expect(source_.size);
    // Of the stores, only Google's has a checksum for what came in parts.
    const bool hashes = source_.md5 || to_.root().scheme() == "gs";
    Md5 md5;
    VisitBlocks(from_, source_, [&](std::string_view bytes) {
      copier_.Pace(std::ssize(bytes));
      if (hashes) md5.Add(bytes);
      upload->Append(bytes);
      counted_ += std::ssize(bytes);
      copier_.bytes_done_ += std::ssize(bytes);
    });
    upload->Finish();
    return hashes ? Check([&] { return md5.Finish(); }) : Check(nullptr);
  }

  // Whether the copy matches the source in size and in the checksums that are known. `hash_sent` gives the checksum of
  // the bytes that passed through this process, and is null if none did.
  bool Check(const std::function<Md5::Digest()>& hash_sent) {
    const auto copy = to_.Stat(key_);
    if (!copy || copy->size != source_.size) return false;
    result_.has_checksum = source_.md5 && source_.md5 == copy->md5;
    if (result_.has_checksum || (!source_.md5 && !copy->md5)) return true;
    const auto sent = hash_sent ? std::optional(hash_sent()) : std::nullopt;
    if (sent && copy->md5 && sent != copy->md5) return false;
    const auto arrived = sent ? sent : copy->md5;
    if (arrived && source_.md5 && source_.md5 != arrived) ConfirmChecksum();
    result_.has_checksum = arrived && (source_.md5 || (sent && copy->md5));
    return !arrived || !source_.md5 || source_.md5 == arrived;
  }

  Copier& copier_;
  const CopyTask& task_;
  ObjectStore& from_;
  ObjectStore& to_;
  ObjectInfo source_;
  const std::string key_;
  CopyResult result_;
  int64_t counted_ = 0;
};

// Each caller waits until the speed limit allows for all bytes so far, including its own.
void Copier::Pace(int64_t bytes) {
  runtime_.ThrowIfStopped();
  if (bytes_per_second_ == 0) return;
  const auto now_ms = static_cast<double>(SteadyMs());
  std::unique_lock lock(mutex_);
  paid_until_ms_ = std::max(paid_until_ms_, now_ms - kSlackMs) +
                   1000.0 * static_cast<double>(bytes) / static_cast<double>(bytes_per_second_);
  const auto wait_ms = static_cast<int64_t>(paid_until_ms_ - now_ms);
  lock.unlock();
  if (wait_ms > 0) runtime_.Sleep(wait_ms);
}

CopyResult Copier::Run(const CopyTask& task, ObjectStore& from, ObjectStore& to) {
  runtime_.ThrowIfStopped();
  return Transfer(*this, task, from, to).Run();
}

}  // namespace lakefeed::relocate
