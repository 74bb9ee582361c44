#include "target/files/publish.h"

#include <mutex>
#include <set>

#include "base/checksum.h"
#include "base/json.h"
#include "base/text.h"
#include "base/work/backoff.h"
#include "target/files/stash.h"

namespace lakefeed::files {
namespace {

constexpr int kCompletionsMax = 6;
constexpr size_t kInputsShownMax = 10;

[[noreturn]] void ThrowNameTaken(const ObjectStore& data, const FileEntry& file) {
  throw Error(ErrorKind::kData,
              "cannot finish {}: something else has written a file of that name. Move it away and run again",
              data.Describe(file.key));
}

bool IsPublished(ObjectStore& data, const FileEntry& file) {
  const auto there = data.Stat(file.key);
  if (!there) return false;
  if (there->size != file.bytes) ThrowNameTaken(data, file);
  size_t unsent_bytes = 0;
  for (const Extent& extent : file.unsent) unsent_bytes += extent.bytes;
  std::string end(unsent_bytes, '\0');
  if (!end.empty()) data.Open(*there)->ReadAt(file.bytes - std::ssize(end), end);
  if (Crc64(0, end) != file.unsent_crc) ThrowNameTaken(data, file);
  return true;
}

// The unsent bytes take the next part numbers, which a run that has lost the file may send once more with other bytes.
// The store then refuses our tags, and we send again.
void Complete(const FileEntry& file, std::string_view unsent, ObjectStore& data, const Runtime& runtime) {
  const OpenUpload upload{file.key, file.upload_id};
  for (Backoff backoff(runtime, kCompletionsMax, 20, 1'000);;) {
    try {
      std::vector<std::string> tags = file.parts;
      for (size_t sent = 0; sent < unsent.size(); sent += file.part_bytes) {
        const int number = static_cast<int>(tags.size()) + 1;
        tags.push_back(data.parts().PutPart(upload, number, unsent.substr(sent, file.part_bytes)));
      }
      return data.parts().Complete(upload, tags, file.bytes);
    } catch (const UploadGone&) {
      if (IsPublished(data, file)) return;
      if (!backoff.Wait())
        throw DamagedFile("its upload is gone, as after a lifecycle rule that aborts unfinished ones");
    }
  }
}

// Throws DamagedFile if the file is lost.
void PublishOne(const FileEntry& file, ObjectStore& data, StashReader& stashes, const Runtime& runtime) {
  if (IsPublished(data, file)) return;
  try {
    const std::string unsent = stashes.UnsentBytesOf(file);
    if (file.has_upload) return Complete(file, unsent, data, runtime);
    if (!CreateObject(data, file.key, unsent)) ThrowNameTaken(data, file);
  } catch (const Error& error) {
    RethrowIfBug(error);
    // Another run may have published the file, and then removed the stash or the upload that this one was using.
    if (!IsPublished(data, file)) throw;
  }
}

}  // namespace

Publication Publish(const std::vector<FileEntry>& files, ObjectStore& data, ObjectStore& journal,
                    const Runtime& runtime) {
  StashReader stashes(journal);
  std::mutex mutex;
  Publication result;
  std::vector<char> is_done(files.size());
  try {
    ParallelFor(files.size(), kRequestConcurrency, [&](size_t i) {
      try {
        PublishOne(files[i], data, stashes, runtime);
        is_done[i] = 1;
      } catch (const DamagedFile& damage) {
        const std::scoped_lock lock(mutex);
        result.lost.push_back({files[i], damage.what()});
      } catch (const Error& error) {
        // What concerns one file does not hold up the others.
        if (error.kind() != ErrorKind::kData) throw;
        const std::scoped_lock lock(mutex);
        result.failure = std::current_exception();
      }
    });
  } catch (...) {
    result.failure = std::current_exception();
  }
  for (size_t i = 0; i < files.size(); ++i) {
    if (is_done[i] == 0) result.owed.push_back(files[i].key);
  }
  std::ranges::sort(result.lost, {}, [](const LostFile& each) { return each.file.key; });
  return result;
}

void AbortUploadsOf(const std::vector<FileEntry>& files, ObjectStore& data) {
  std::set<std::string_view> keys;
  for (const FileEntry& file : files) keys.insert(file.key);
  for (const OpenUpload& upload : data.ListUploads()) {
    if (keys.contains(upload.key)) data.AbortUpload(upload);
  }
}

std::string DescribeLosses(const std::vector<LostFile>& lost, const ObjectStore& data, Journal& journal) {
  Json files = Json::array();
  int64_t rows = 0;
  for (const auto& [file, cause] : lost) {
    files.push_back(
        {{"file", data.Describe(file.key)}, {"rows", file.rows}, {"cause", cause}, {"inputs", journal.InputsOf(file)}});
    rows += file.rows;
  }
  const std::string report = fmt::format("lost/{:020}.json", journal.newest().number);
  journal.store().Put(
      report,
      Json({{"version", kVersion}, {"files", files}}).dump(2, ' ', false, Json::error_handler_t::replace) + "\n");

  std::vector<std::string> inputs = files[0]["inputs"];
  if (const size_t count = inputs.size(); count > kInputsShownMax) {
    inputs.resize(kInputsShownMax);
    inputs.push_back(fmt::format("and {} more", count - kInputsShownMax));
  }
  return fmt::format(
      "cannot finish {}: {}. Its rows came from {}. In all, {} in {} must be loaded again; {} lists their input",
      data.Describe(lost[0].file.key), lost[0].cause, Join(inputs, ", "), CountOf(rows, "committed row"),
      CountOf(std::ssize(lost), "file"), journal.store().Describe(report));
}

}  // namespace lakefeed::files
