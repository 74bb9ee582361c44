#include "storage/local/local_store.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <mutex>
#include <unordered_set>

#include "base/buffer.h"
#include "base/units.h"
#include "storage/hidden_upload.h"
#include "storage/local/local_files.h"
#include "storage/local/local_parts.h"

namespace lakefeed {
namespace {

using namespace local;

constexpr size_t kKnownFoldersMax = 65'536;

// Leaves `status` as it was on failure. An empty name means `folder` itself.
bool ReadStatus(int folder, const char* name, struct statx& status) {
  return statx(folder, name, AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &status) == 0;
}

ObjectInfo InfoOf(std::string key, const struct statx& status) {
  const auto nanoseconds = [](const statx_timestamp& time) {
    return static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec;
  };
  // The change time shows a rewrite that put the old modification time back. Inodes are used again at once.
  return {.key = std::move(key),
          .size = static_cast<int64_t>(status.stx_size),
          .modified_ms = status.stx_mtime.tv_sec * 1000 + status.stx_mtime.tv_nsec / 1'000'000,
          .version = fmt::format("{:x}", nanoseconds(status.stx_ctime) >> 4),
          .birth = status.stx_ino * 0x9E3779B97F4A7C15 +
                   ((status.stx_mask & STATX_BTIME) != 0 ? nanoseconds(status.stx_btime) : 0)};
}

class LocalReader final : public ObjectReader {
 public:
  LocalReader(std::string path, const ObjectInfo& listed) : path_(std::move(path)), file_(path_, O_RDONLY) {
    if (!file_.is_open() && IsMissing(errno)) throw ObjectChanged(path_, true);
    struct statx status{};
    if (!file_.is_open() || !ReadStatus(file_.fd(), "", status)) Fail("read", path_);
    const ObjectInfo now = InfoOf({}, status);
    has_grown_ = now.size > listed.size;
    const bool unchanged = now.size == listed.size && now.modified_ms == listed.modified_ms;
    if (now.birth != listed.birth || (!unchanged && !has_grown_)) throw ObjectChanged(path_, false);
  }

  bool has_grown() const override { return has_grown_; }
  const File& file() const { return file_; }

  void ReadAt(int64_t offset, std::span<char> out) override {
    if (ReadFully(file_, path_, offset, out) < out.size()) throw ObjectChanged(path_, false);
  }

 private:
  std::string path_;
  File file_;
  bool has_grown_ = false;
};

// Holds no descriptor between writes, so that thousands may be in progress.
class LocalUpload final : public Upload {
 public:
  LocalUpload(std::string path, std::string_view key, uint64_t id, std::function<void()> make_folder)
      : path_(std::move(path)),
        id_(HiddenUploadKey(key, id)),
        hidden_path_(HiddenUploadKey(path_, id)),
        make_folder_(std::move(make_folder)) {}
  ~LocalUpload() override {
    if (created_) unlink(hidden_path_.c_str());
  }

  void Append(std::string_view bytes) override {
    if (pending_.size() + bytes.size() < 16 * kKiB) {
      pending_.Append(bytes);
    } else {
      Write(bytes, false);
    }
  }

  std::string Prepare() override {
    if (!is_prepared_) Write({}, true);
    is_prepared_ = true;
    return id_;
  }

  void Finish() override {
    Prepare();
    DropHadoopChecksum(path_);
    if (rename(hidden_path_.c_str(), path_.c_str()) != 0) Fail("create", path_);
    created_ = false;
    SyncFolder(FolderOf(path_));
  }

  // Copies the first `bytes` of `from` into the upload. Returns false if `from` is shorter.
  bool FillFrom(const File& from, int64_t bytes) {
    Write({}, false);
    const File file(hidden_path_, O_WRONLY);
    if (!file.is_open()) Fail("write", path_);
    return CopyBytes(from, bytes, file, path_) == bytes;
  }

  PutOutcome FinishIfAbsent() {
    Write({}, true);
    int result = renameat2(AT_FDCWD, hidden_path_.c_str(), AT_FDCWD, path_.c_str(), RENAME_NOREPLACE);
    if (result != 0 && (errno == EINVAL || errno == ENOSYS)) result = link(hidden_path_.c_str(), path_.c_str());
    if (result != 0 && errno != EEXIST) Fail("create", path_);
    // Also when taken: the caller builds on the winner, whose writer may have died before its own sync.
    SyncFolder(FolderOf(path_));
    return result == 0 ? PutOutcome::kCreated : PutOutcome::kTaken;
  }

  int64_t buffered_bytes() const override { return static_cast<int64_t>(pending_.capacity()); }

 private:
  void Write(std::string_view bytes, bool sync) {
    if (!created_) make_folder_();
    const File file(hidden_path_, O_WRONLY | O_APPEND | (created_ ? 0 : O_CREAT | O_EXCL));
    if (!file.is_open()) Fail("write", path_);
    created_ = true;
    WriteFully(file, path_, pending_.view());
    WriteFully(file, path_, bytes);
    pending_.Release();
    if (sync && fsync(file.fd()) != 0) Fail("sync", path_);
    // Starts the disk now, so that the last sync has little left to wait for.
    if (std::ssize(bytes) >= 256 * kKiB) sync_file_range(file.fd(), 0, 0, SYNC_FILE_RANGE_WRITE);
  }

  std::string path_;
  std::string id_;
  std::string hidden_path_;
  std::function<void()> make_folder_;
  Buffer pending_;
  bool created_ = false;
  bool is_prepared_ = false;
};

class LocalStore final : public ObjectStore {
 public:
  LocalStore(Location root, Random& random) : root_(std::move(root)), random_(random) {}

  const Location& root() const override { return root_; }

  void List(const ListOptions& options, const std::function<void(ObjectInfo)>& visit) override {
    Walk(options.folder, options, false, visit);
  }

  std::optional<ObjectInfo> Stat(std::string_view key) override {
    struct statx status{};
    if (!ReadStatus(AT_FDCWD, PathOf(key).c_str(), status) && !IsMissing(errno)) Fail("read", PathOf(key));
    if (!S_ISREG(status.stx_mode)) return std::nullopt;
    return InfoOf(std::string(key), status);
  }

  std::optional<std::string> Get(std::string_view key) override {
    const std::string path = PathOf(key);
    const File file(path, O_RDONLY);
    if (!file.is_open() && IsMissing(errno)) return std::nullopt;
    struct stat status{};
    if (!file.is_open() || fstat(file.fd(), &status) != 0) Fail("read", path);
    std::string bytes(status.st_size, '\0');
    bytes.resize(ReadFully(file, path, 0, bytes));
    return bytes;
  }

  std::unique_ptr<ObjectReader> Open(const ObjectInfo& object) override {
    return std::make_unique<LocalReader>(PathOf(object.key), object);
  }

  void Put(std::string_view key, std::string_view bytes) override {
    const auto upload = NewUpload(key);
    upload->Append(bytes);
    upload->Finish();
  }

  PutOutcome PutIfAbsent(std::string_view key, std::string_view bytes) override {
    const auto upload = NewUpload(key);
    upload->Append(bytes);
    return upload->FinishIfAbsent();
  }

  PutOutcome PutIfUnchanged(const ObjectInfo& listed, std::string_view bytes) override {
    const auto upload = NewUpload(listed.key);
    upload->Append(bytes);
    upload->Prepare();
    // There is no conditional rename, so our own processes take turns. The lock ends with the descriptor.
    const File folder(FolderOf(PathOf(listed.key)), O_RDONLY | O_DIRECTORY);
    if (!folder.is_open() && errno != EACCES && !IsMissing(errno)) Fail("lock", PathOf(listed.key));
    if (folder.is_open()) flock(folder.fd(), LOCK_EX);
    if (const auto now = Stat(listed.key); !now || !now->IsSameAs(listed)) return PutOutcome::kTaken;
    upload->Finish();
    return PutOutcome::kCreated;
  }

  std::unique_ptr<Upload> StartUpload(std::string_view key) override { return NewUpload(key); }

  bool CopyFrom(ObjectStore& from, const ObjectInfo& object, std::string_view key) override {
    if (dynamic_cast<LocalStore*>(&from) == nullptr) return false;
    const LocalReader reader(from.Describe(object.key), object);
    const auto upload = NewUpload(key);
    if (!upload->FillFrom(reader.file(), object.size)) throw ObjectChanged(from.Describe(object.key), false);
    upload->Finish();
    return true;
  }

  void Delete(std::string_view key) override {
    if (unlink(PathOf(key).c_str()) != 0 && !IsMissing(errno)) Fail("delete", PathOf(key));
    DropHadoopChecksum(PathOf(key));
  }

  void DeleteFolder(std::string_view folder) override {
    const std::string path = PathOf(folder.substr(0, folder.find_last_not_of('/') + 1));
    rmdir(path.c_str());
    const std::scoped_lock lock(mutex_);
    durable_folders_.erase(path);
  }

  PartUploads& parts() override { return parts_; }

  std::vector<OpenUpload> ListUploads() override {
    std::vector<OpenUpload> uploads;
    Walk("", {.keys_only = true}, true, [&](const ObjectInfo& hidden) {
      if (const auto upload = UploadHolding(hidden.key)) uploads.push_back(*upload);
    });
    return uploads;
  }

  void AbortUpload(const OpenUpload& upload) override { parts_.Remove(upload); }

 private:
  std::string PathOf(std::string_view key) const { return Describe(key); }

  std::unique_ptr<LocalUpload> NewUpload(std::string_view key) {
    std::string path = PathOf(key);
    return std::make_unique<LocalUpload>(path, key, random_.Next(),
                                         [this, folder = FolderOf(path)] { MakeFolder(folder); });
  }

  // A folder that exists may have been made by a run that died before it synced the parent. That goes for
  // the root's parent too, which is the table's own folder where the root is one inside it.
  void MakeFolder(const std::string& path) {
    if (path == "/") return;
    {
      const std::scoped_lock lock(mutex_);
      if (durable_folders_.contains(path) && access(path.c_str(), F_OK) == 0) return;
    }
    const bool exists = access(path.c_str(), F_OK) == 0;
    if (exists && path.size() <= root_.Parent().path().size()) return;
    MakeFolder(FolderOf(path));
    if (!exists && mkdir(path.c_str(), 0777) != 0 && errno != EEXIST) Fail("create the folder", path);
    SyncFolder(FolderOf(path));
    const std::scoped_lock lock(mutex_);
    if (durable_folders_.size() == kKnownFoldersMax) durable_folders_.clear();
    durable_folders_.insert(path);
  }

  // A link to a folder is followed unless it leads back to where the walk has come from.
  bool LeadsBack(const std::string& folder, const std::string& link) const {
    const Location target = root_.Child(link).Resolved();
    for (Location place = root_.Child(folder);; place = place.Parent()) {
      if (target.Contains(place.Resolved())) return true;
      if (place == root_) return false;
    }
  }

  // Visits either the finished objects or the unfinished ones.
  void Walk(const std::string& folder, const ListOptions& options, bool uploads,
            const std::function<void(ObjectInfo)>& visit) {
    std::vector<std::string> subfolders;
    {
      const std::unique_ptr<DIR, int (*)(DIR*)> entries(opendir(PathOf(folder).c_str()), closedir);
      if (!entries && IsMissing(errno)) return;
      if (!entries) Fail("list", PathOf(folder));
      for (;;) {
        errno = 0;
        const dirent* const entry = readdir(entries.get());
        if (entry == nullptr && errno != 0) Fail("list", PathOf(folder));
        if (entry == nullptr) break;
        const std::string_view name = entry->d_name;
        if (name == "." || name == "..") continue;
        std::string key = folder + entry->d_name;
        if (entry->d_type == DT_REG && key <= options.start_after) continue;
        struct statx status{};
        if (entry->d_type == DT_DIR || (entry->d_type == DT_REG && options.keys_only)) {
          status.stx_mode = DTTOIF(entry->d_type);
        } else if (!ReadStatus(dirfd(entries.get()), entry->d_name, status) && !IsMissing(errno) && errno != ELOOP) {
          Fail("read", PathOf(key));
        }
        if (IsUploadName(name)) {
          if (uploads) visit({.key = std::move(key)});
        } else if (S_ISDIR(status.stx_mode)) {
          if (entry->d_type == DT_DIR || !LeadsBack(folder, key)) subfolders.push_back(key + "/");
        } else if (S_ISREG(status.stx_mode) && !uploads && key > options.start_after) {
          visit(InfoOf(std::move(key), status));
        }
      }
    }
    for (std::string& subfolder : subfolders) {
      if (subfolder < options.start_after && !options.start_after.starts_with(subfolder)) continue;
      if (options.on_folder) {
        options.on_folder(std::move(subfolder));
      } else {
        Walk(subfolder, options, uploads, visit);
      }
    }
  }

  Location root_;
  Random& random_;
  std::mutex mutex_;
  std::unordered_set<std::string> durable_folders_;
  LocalParts parts_{*this, random_, [this](const std::string& path) { MakeFolder(path); }};
};

}  // namespace

std::shared_ptr<ObjectStore> OpenLocalStore(const Location& root, Random& random) {
  return std::make_shared<LocalStore>(root, random);
}

void RequireWritableFolder(const Location& folder) {
  std::string path = folder.ToString();
  while (access(path.c_str(), F_OK) != 0 && errno == ENOENT) path = FolderOf(path);
  if (access((path + "/").c_str(), W_OK | X_OK) != 0) Fail("write to", folder.ToString());
}

}  // namespace lakefeed
