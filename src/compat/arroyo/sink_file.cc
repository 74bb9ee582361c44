#include "compat/arroyo/sink_file.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"

namespace lakefeed::arroyo {
namespace {

constexpr std::string_view kTemporaryFolder = "__in_progress/";
constexpr int64_t kCopyBytes = 4 * kMiB;

class SplicedReader final : public ObjectReader {
 public:
  SplicedReader(std::unique_ptr<ObjectReader> head, const SinkFile& file) : head_(std::move(head)), file_(file) {}

  void ReadAt(int64_t offset, std::span<char> out) override {
    const std::span first = out.first(std::clamp<int64_t>(file_.head_bytes - offset, 0, std::ssize(out)));
    head_ ? head_->ReadAt(offset, first) : void(std::ranges::fill(first, 0));
    const std::span rest = out.subspan(first.size());
    file_.tail.copy(rest.data(), rest.size(), std::max<int64_t>(offset - file_.head_bytes, 0));
  }

 private:
  std::unique_ptr<ObjectReader> head_;
  const SinkFile& file_;
};

std::string Checked(std::string_view key) {
  while (key.starts_with('/')) key.remove_prefix(1);
  const auto is_name = [](std::string_view part) { return !part.empty() && part != "." && part != ".."; };
  if (key.empty() || key.contains('\0') || !std::ranges::all_of(SplitText(key, '/'), is_name))
    throw Error(ErrorKind::kData, "the checkpoint is damaged: it names a file '{}'; restore it", Excerpt(key));
  return std::string(key);
}

std::string KeyOf(const std::string& path, Layout layout, const Location& root) {
  if (layout != Layout::kEarlyV1) return Checked(path);
  const Location place = root.Root().Child(Checked(path));
  if (root.Contains(place)) return Checked(root.RelativePath(place));
  throw Error(ErrorKind::kConfig, "the job wrote '{}', which is not in {}; the target must be the job's sink", path,
              root.ToString());
}

// The sink may be mounted elsewhere than it was for Arroyo.
SinkFile FromLocal(LocalFile local) {
  const size_t folder = local.temporary.rfind(kTemporaryFolder);
  const std::string_view root = std::string_view(local.temporary).substr(0, folder);
  if (folder == std::string::npos || !local.destination.starts_with(root)) {
    throw Error(ErrorKind::kData, "the checkpoint is damaged: it would rename '{}' to '{}'; restore it",
                local.temporary, local.destination);
  }
  return {.key = Checked(local.destination.substr(folder)),
          .is_open = local.bytes_written.has_value(),
          .temporary = Checked(local.temporary.substr(folder)),
          .head_bytes = local.bytes_written.value_or(0),
          .may_be_longer = !local.bytes_written,
          .tail = std::move(local.suffix)};
}

ObjectInfo Present(ObjectStore& store, const std::string& key) {
  auto object = store.Stat(key);
  if (!object) throw ObjectChanged(store.Describe(key), true);
  return std::move(*object);
}

void Write(const SinkFile& file, ObjectStore& store) {
  const OpenObject source = Preview(file, store);
  const auto upload = store.StartUpload(file.key);
  std::string block;
  for (int64_t offset = 0; offset < source.bytes; offset += kCopyBytes) {
    block.resize(std::min(kCopyBytes, source.bytes - offset));
    source.reader->ReadAt(offset, block);
    upload->Append(block);
  }
  upload->Finish();
}

// The tail takes the numbers of any parts that were sent after the checkpoint.
void Complete(const SinkFile& file, const Multipart& multipart, PartUploads& uploads) {
  const OpenUpload upload{file.key, multipart.id};
  std::vector<std::string> tags = multipart.parts;
  // R2 takes no part that is larger than the earlier ones.
  const int64_t earlier_bytes = tags.empty() ? 0 : file.head_bytes / std::ssize(tags);
  const PartLimits limits = uploads.limits();
  const int64_t part_bytes =
      earlier_bytes >= std::max(limits.part_bytes_min, kMiB) ? earlier_bytes : limits.part_bytes_max;
  for (int64_t offset = 0; offset < std::ssize(file.tail); offset += part_bytes) {
    tags.push_back(uploads.PutPart(upload, static_cast<int>(tags.size()) + 1,
                                   std::string_view(file.tail).substr(offset, part_bytes)));
  }
  uploads.Complete(upload, tags, file.bytes());
}

}  // namespace

void SinkFile::MatchTo(const ObjectInfo& object) {
  head_bytes = object.size;
  may_be_longer = false;
  tail = {};
  step = Step::kNone;
}

std::vector<SinkFile> ListFiles(SinkState state, const Location& root) {
  std::vector<SinkFile> files;
  for (OpenFile& open : state.open_files) {
    const int64_t head_bytes = open.upload ? open.total_size : 0;
    files.push_back({.key = open.path,
                     .is_open = true,
                     .upload = std::move(open.upload),
                     .head_bytes = head_bytes,
                     .may_be_longer = open.has_uncounted_part,
                     .tail = std::move(open.data),
                     .rows = open.metadata.transform([](const IcebergMetadata& metadata) { return metadata.rows; })});
  }
  for (FileToCommit& closed : state.files_to_commit) {
    files.push_back({.key = closed.path,
                     .upload = std::move(closed.upload),
                     .head_bytes = closed.total_size,
                     .rows = closed.metadata.transform([](const IcebergMetadata& metadata) { return metadata.rows; })});
  }
  std::erase_if(files, [](const SinkFile& file) {
    return file.tail.empty() && (file.upload ? file.upload->parts.empty() : file.head_bytes == 0);
  });
  for (SinkFile& file : files) file.key = KeyOf(file.key, state.layout, root);
  for (LocalFile& local : state.local_files) files.push_back(FromLocal(std::move(local)));
  std::erase_if(files, [](const SinkFile& file) { return file.is_open && !file.upload && file.bytes() == 0; });
  std::ranges::sort(files, {}, &SinkFile::key);
  if (const auto twin = std::ranges::adjacent_find(files, {}, &SinkFile::key); twin != files.end())
    throw Error(ErrorKind::kData, "the checkpoint is damaged: it has the file '{}' twice; restore it", twin->key);
  return files;
}

OpenObject Preview(const SinkFile& file, ObjectStore& store) {
  const std::string& head = file.step == SinkFile::Step::kNone ? file.key : file.temporary;
  return {std::make_shared<SplicedReader>(head.empty() ? nullptr : store.Open(Present(store, head)), file),
          file.bytes()};
}

bool Finish(SinkFile& file, ObjectStore& store) {
  if (file.step == SinkFile::Step::kLeaveOut) return false;
  // A temporary file is copied, and not cut and renamed, so that it stays whole until the file is.
  if (file.step == SinkFile::Step::kWrite) Write(file, store);
  try {
    if (file.step == SinkFile::Step::kComplete && file.upload) Complete(file, *file.upload, store.foreign_parts());
  } catch (const UploadGone&) {
    if (const auto object = store.Stat(file.key); !object || !file.Fits(*object)) return false;
  }
  if (file.step != SinkFile::Step::kNone) {
    const ObjectInfo object = Present(store, file.key);
    if (!file.Fits(object)) {
      throw Error(ErrorKind::kData,
                  "{} came out with {} bytes, and the checkpoint says {}; remove it, and restore the checkpoint",
                  store.Describe(file.key), object.size, file.bytes());
    }
    file.MatchTo(object);
  }
  if (!file.temporary.empty()) store.Delete(file.temporary);
  return true;
}

}  // namespace lakefeed::arroyo
