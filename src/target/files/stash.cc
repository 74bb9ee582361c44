#include "target/files/stash.h"

#include "base/checksum.h"
#include "target/files/journal.h"

namespace lakefeed::files {

Extent StashWriter::Add(std::string_view bytes) {
  const std::scoped_lock lock(mutex_);
  if (!upload_) {
    const std::string header = fmt::format("{{\"version\":{}}}\n", kVersion);
    upload_ = journal_.StartUpload(Journal::StashKey(attempt_));
    upload_->Append(header);
    size_ = std::ssize(header);
  }
  upload_->Append(bytes);
  return {attempt_, std::exchange(size_, size_ + std::ssize(bytes)), std::ssize(bytes)};
}

int64_t StashWriter::Finish() {
  if (upload_) std::exchange(upload_, nullptr)->Finish();
  return size_;
}

std::optional<ObjectInfo> StashReader::Find(Attempt attempt) {
  const std::scoped_lock lock(mutex_);
  if (const auto known = found_.find(attempt.Number()); known != found_.end()) return known->second;
  return found_[attempt.Number()] = journal_.Stat(Journal::StashKey(attempt));
}

std::string StashReader::UnsentBytesOf(const FileEntry& file) {
  std::string unsent;
  std::string where;
  for (const auto& [attempt, offset, bytes] : file.unsent) {
    where = journal_.Describe(Journal::StashKey(attempt));
    const auto stash = Find(attempt);
    if (!stash || stash->size < offset + bytes) throw DamagedFile("{} is {}", where, stash ? "cut short" : "missing");
    unsent.resize(unsent.size() + bytes);
    try {
      journal_.Open(*stash)->ReadAt(offset, std::span(unsent).last(bytes));
    } catch (const ObjectChanged& change) {
      throw DamagedFile("{}", change.what());
    }
  }
  if (Crc64(0, unsent) != file.unsent_crc) throw DamagedFile("{} or an earlier stash is damaged", where);
  return unsent;
}

}  // namespace lakefeed::files
