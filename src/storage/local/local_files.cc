#include "storage/local/local_files.h"

#include <algorithm>
#include <system_error>

#include "base/buffer.h"
#include "base/error.h"
#include "base/location.h"
#include "base/units.h"

namespace lakefeed::local {

void Fail(std::string_view action, std::string_view path, int error) {
  const bool lasting = error == EACCES || error == EPERM || error == EROFS || error == ENOTDIR || error == EISDIR ||
                       error == ENAMETOOLONG || error == ELOOP;
  std::string_view advice;
  if (error == ENOSPC || error == EDQUOT) advice = "; free some space";
  if (error == EMFILE || error == ENFILE) advice = "; raise the limit (ulimit -n), or lower --threads";
  throw Error(lasting ? ErrorKind::kConfig : ErrorKind::kUnavailable, "cannot {} {}: {}{}", action, path,
              std::generic_category().message(error), advice);
}

std::string FolderOf(const std::string& path) { return path.substr(0, std::max<size_t>(path.rfind('/'), 1)); }

void DropHadoopChecksum(const std::string& path) {
  unlink(fmt::format("{}/.{}.crc", FolderOf(path), BaseName(path)).c_str());
}

void SyncFolder(const std::string& path) {
  const File folder(path, O_RDONLY | O_DIRECTORY);
  // A folder that we may only pass through was not made by us. EINVAL: the file system has no such sync.
  if (!folder.is_open() && errno == EACCES) return;
  if (!folder.is_open() || (fsync(folder.fd()) != 0 && errno != EINVAL && errno != EROFS)) Fail("sync", path);
}

size_t ReadFully(const File& file, const std::string& path, int64_t offset, std::span<char> out) {
  size_t done = 0;
  while (done < out.size()) {
    const ssize_t count = pread(file.fd(), out.data() + done, out.size() - done, offset + static_cast<int64_t>(done));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) Fail("read", path);
    done += std::max<ssize_t>(count, 0);
  }
  return done;
}

void WriteFully(const File& file, const std::string& path, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(file.fd(), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) Fail("write", path);
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

int64_t CopyBytes(const File& from, int64_t bytes_max, const File& to, const std::string& path) {
  int64_t done = 0;
  while (done < bytes_max &&
         copy_file_range(from.fd(), &done, to.fd(), nullptr, std::min(bytes_max - done, kGiB), 0) > 0) {
  }
  // Whatever stopped that, the plain way either gets past it or tells the cause.
  Buffer block;
  while (done < bytes_max) {
    const size_t count = ReadFully(from, path, done, {block.Room(kMiB), std::min<size_t>(bytes_max - done, kMiB)});
    if (count == 0) break;
    WriteFully(to, path, {block.data(), count});
    done += static_cast<int64_t>(count);
  }
  return done;
}

}  // namespace lakefeed::local
