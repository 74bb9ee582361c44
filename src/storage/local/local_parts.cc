#include "storage/local/local_parts.h"

#include <sys/stat.h>

#include <filesystem>

#include "base/units.h"
#include "storage/hidden_upload.h"
#include "storage/local/local_files.h"

namespace lakefeed {
namespace {

using namespace local;

// The name of a symbolic link to the joined file that is to become the object. A process that finds the link finishes
// that file instead of joining its own, so an upload completes only once.
constexpr std::string_view kChosen = "chosen";

std::string PartPath(const std::string& folder, int number, std::string_view tag) {
  return fmt::format("{}/{}-{}", folder, number, BaseName(tag));
}

// Removes a file that was not kept, which may hold the last of the disk's space.
class Unfinished {
 public:
  explicit Unfinished(std::string path) : path_(std::move(path)) {}
  Unfinished(const Unfinished&) = delete;
  Unfinished& operator=(const Unfinished&) = delete;
  ~Unfinished() {
    if (!path_.empty()) unlink(path_.c_str());
  }

  void Keep() { path_.clear(); }

 private:
  std::string path_;
};

}  // namespace

PartLimits LocalParts::limits() const { return {.part_bytes_min = 1, .part_bytes_max = 5 * kGiB, .parts_max = 10'000}; }

std::string LocalParts::Begin(std::string_view key) {
  std::string id = HiddenUploadKey(key, random_.Next());
  const std::string folder = store_.Describe(id);
  make_folder_(FolderOf(folder));
  if (mkdir(folder.c_str(), 0777) != 0) Fail("write", store_.Describe(key));
  SyncFolder(FolderOf(folder));
  return id;
}

std::string LocalParts::PutPart(const OpenUpload& upload, int number, std::string_view bytes) {
  const std::string path = store_.Describe(upload.key);
  if (!IsHiddenUpload(upload)) throw UploadGone(path);
  const std::string folder = store_.Describe(upload.id);
  std::string tag = fmt::format("{:016x}", random_.Next());
  const File parent(folder, O_RDONLY | O_DIRECTORY);
  if (!parent.is_open() && !IsMissing(errno)) Fail("write", path);
  const File part(PartPath(folder, number, tag), O_WRONLY | O_CREAT | O_EXCL);
  if (!part.is_open() && IsMissing(errno)) throw UploadGone(path);
  if (!part.is_open()) Fail("write", path);
  Unfinished unfinished(PartPath(folder, number, tag));
  WriteFully(part, path, bytes);
  if (fsync(part.fd()) != 0 || (fsync(parent.fd()) != 0 && errno != EINVAL)) Fail("sync", path);
  unfinished.Keep();
  return tag;
}

void LocalParts::Complete(const OpenUpload& upload, const std::vector<std::string>& tags, int64_t size) {
  const std::string path = store_.Describe(upload.key);
  if (IsHiddenUpload(upload)) {
    const std::filesystem::path folder = store_.Describe(upload.id);
    std::error_code absent;
    if (!std::filesystem::is_symlink(folder / kChosen, absent)) Join(upload, tags, size);
    if (const auto chosen = std::filesystem::read_symlink(folder / kChosen, absent); !absent) {
      DropHadoopChecksum(path);
      if (rename((folder / chosen).c_str(), path.c_str()) != 0 && !IsMissing(errno)) Fail("create", path);
      SyncFolder(FolderOf(path));
      Remove(upload);
    }
  }
  if (const auto object = store_.Stat(upload.key); !object || object->size != size) throw UploadGone(path);
}

// Joins the parts into one file, and links kChosen to it. Makes no link if the upload or a part is gone.
void LocalParts::Join(const OpenUpload& upload, const std::vector<std::string>& tags, int64_t size) {
  const std::string path = store_.Describe(upload.key);
  const std::string folder = store_.Describe(upload.id);
  const std::string name = fmt::format("joined-{:016x}", random_.Next());
  const std::string joined_path = fmt::format("{}/{}", folder, name);
  const File joined(joined_path, O_WRONLY | O_CREAT | O_EXCL);
  if (!joined.is_open() && IsMissing(errno)) return;
  if (!joined.is_open()) Fail("write", path);
  Unfinished unfinished(joined_path);
  int64_t joined_bytes = 0;
  int found = 0;
  for (const std::string& tag : tags) {
    const File part(PartPath(folder, found + 1, tag), O_RDONLY);
    if (!part.is_open() && IsMissing(errno)) break;
    struct stat status{};
    if (!part.is_open() || fstat(part.fd(), &status) != 0) Fail("read a part of", path);
    joined_bytes += CopyBytes(part, status.st_size, joined, path);
    ++found;
  }
  if (found != std::ssize(tags) || joined_bytes != size) return;
  if (fsync(joined.fd()) != 0) Fail("sync", path);
  unfinished.Keep();
  if (symlink(name.c_str(), fmt::format("{}/{}", folder, kChosen).c_str()) != 0 && errno != EEXIST && !IsMissing(errno))
    Fail("create", path);
}

void LocalParts::Remove(const OpenUpload& upload) {
  if (!IsHiddenUpload(upload)) return;
  // What a crash leaves under the new name is listed as one more upload.
  const std::string away = store_.Describe(HiddenUploadKey(upload.key, random_.Next()));
  if (rename(store_.Describe(upload.id).c_str(), away.c_str()) != 0) {
    if (IsMissing(errno)) return;
    Fail("abort the upload of", store_.Describe(upload.key));
  }
  std::error_code left_for_later;
  std::filesystem::remove_all(away, left_for_later);
}

}  // namespace lakefeed
