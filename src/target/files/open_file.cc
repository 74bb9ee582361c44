#include "target/files/open_file.h"

#include "base/checksum.h"
#include "base/work/async.h"

namespace lakefeed::files {
namespace {

constexpr size_t kPartsInFlight = 4;
constexpr int64_t kShortPartBytesMin = 64 * kKiB;
// Bounds a file's closing bytes, since each commit that adds rows stores them again.
constexpr int64_t kClosingBytesMax = 16 * kMiB;

}  // namespace

OpenFile::OpenFile(Context& context, const Schema& schema, std::string key)
    : context_(context),
      entry_{.key = std::move(key), .part_bytes = context.part_bytes, .first = context.attempt},
      encoder_(NewEncoder(context.config, schema, [this](std::string_view bytes) { Take(bytes); })),
      opened_ms_(context.clock.NowMs()),
      written_ms_(opened_ms_) {}

void OpenFile::Append(const RowBatch& rows) {
  if (is_saved_ && !closing_.empty()) saved_.pop_back();
  is_sealed_ = is_saved_ = false;
  entry_.rows += LengthOf(rows);
  entry_.last_batch = context_.attempt.batch;
  encoder_->Append(rows);
}

int64_t OpenFile::Flush() {
  encoder_->Flush();
  return output_bytes_;
}

int64_t OpenFile::MemoryBytes() const {
  return encoder_->MemoryBytes() + static_cast<int64_t>(unsent_.capacity() + closing_.capacity()) + sending_bytes_;
}

bool OpenFile::Spill() {
  const int64_t before = MemoryBytes();
  encoder_->Flush();
  SendEarly();
  AwaitParts(0);
  return 4 * MemoryBytes() <= 3 * before;
}

bool OpenFile::is_worn() const { return encoder_->is_worn() || std::ssize(closing_) > kClosingBytesMax; }

void OpenFile::Take(std::string_view bytes) {
  output_bytes_ += std::ssize(bytes);
  while (!bytes.empty()) {
    const std::string_view piece = bytes.substr(0, entry_.part_bytes - unsent_.size());
    unsent_.Append(piece);
    bytes.remove_prefix(piece.size());
    if (std::ssize(unsent_) == entry_.part_bytes) SendPart();
  }
}

void OpenFile::SendPart() {
  if (!entry_.has_upload) entry_.upload_id = context_.journal.BeginUpload(entry_.key, context_.attempt);
  entry_.has_upload = true;
  saved_.clear();
  saved_unsent_bytes_ = 0;
  is_saved_ = false;
  AwaitParts(kPartsInFlight - 1);
  sending_bytes_ += std::ssize(unsent_);
  const auto number = static_cast<int>(entry_.parts.size() + sending_.size()) + 1;
  sending_.push_back(Async([this, number, part = std::exchange(unsent_, {})]() mutable {
    std::string tag = context_.data.parts().PutPart({entry_.key, entry_.upload_id}, number, part.view());
    sending_bytes_ -= std::ssize(part);
    part.Release();
    return tag;
  }));
}

void OpenFile::AwaitParts(size_t left) {
  while (sending_.size() > left) {
    auto oldest = std::move(sending_.front());
    sending_.pop_front();
    try {
      entry_.parts.push_back(oldest.get());
    } catch (const UploadGone& gone) {
      // Whether this costs committed rows shows only when the last commit's files are published.
      throw Error(ErrorKind::kUnavailable, "{}; run again", gone.what());
    }
  }
}

bool OpenFile::SendEarly() {
  const PartLimits limits = context_.data.parts().limits();
  if (limits.wants_equal_parts || std::ssize(unsent_) < std::max(limits.part_bytes_min, kShortPartBytesMin) ||
      std::ssize(entry_.parts) >= limits.parts_max / 4)
    return false;
  SendPart();
  return true;
}

void OpenFile::Seal() {
  if (!std::exchange(is_sealed_, true)) {
    written_ms_ = context_.clock.NowMs();
    encoder_->Flush();
    closing_ = encoder_->ClosingBytes();
  }
  AwaitParts(0);
}

void OpenFile::Save(bool anew) {
  AwaitParts(0);
  if (anew) {
    saved_.clear();
    saved_unsent_bytes_ = 0;
  } else if (is_saved_) {
    return;
  }
  for (const std::string_view bytes : {unsent_.view().substr(saved_unsent_bytes_), std::string_view(closing_)}) {
    if (!bytes.empty()) saved_.push_back(context_.stash->Add(bytes));
  }
  saved_unsent_bytes_ = std::ssize(unsent_);
  is_saved_ = true;
  entry_.unsent = saved_;
  entry_.unsent_crc = Crc64(Crc64(0, unsent_.view()), closing_);
  entry_.bytes = output_bytes_ + std::ssize(closing_);
}

PendingFile OpenFile::Close() {
  Seal();
  if (!is_saved_) Take(std::exchange(closing_, {}));
  if (!is_saved_ && entry_.has_upload && !unsent_.empty()) SendPart();
  Save(false);
  entry_.is_closed = true;
  return {entry_.key, entry_.bytes, entry_.rows, EncodeEntry(entry_)};
}

}  // namespace lakefeed::files
