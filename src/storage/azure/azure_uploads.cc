#include "storage/azure/azure_uploads.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "storage/azure/azure_copy.h"
#include "storage/hidden_upload.h"

namespace lakefeed::azure {
namespace {

constexpr int kCompleteRacesMax = 5;

// Whether a commit of blocks failed because the blob or its blocks had changed.
bool HasRaced(const Answer<bool>& commit) {
  return FailsCondition(commit) || IsMissing(commit) || (!commit && commit.error().code == "InvalidBlockList");
}

class Blocks final : public PartUploads {
 public:
  Blocks(Container& container, bool is_fenced) : container_(container), is_fenced_(is_fenced) {}

  PartLimits limits() const override {
    return {.part_bytes_min = 1, .part_bytes_max = 4000 * kMiB, .parts_max = kBlocksMax};
  }

  std::string Begin(std::string_view key) override {
    std::string id = HiddenUploadKey(key, container_.runtime().random->Next());
    Granted("write", container_.Describe(key), container_.Insert(id, "", {}));
    return id;
  }

  std::string PutPart(const OpenUpload& upload, int /*number*/, std::string_view bytes) override {
    std::string tag = container_.NewTag();
    // A block cannot be empty, and Complete leaves such a part out.
    if (bytes.empty()) return "";
    Granted("write", container_.Describe(upload.key),
            container_.Send(is_fenced_ ? upload.id : upload.key, [&](const blobs::BlockBlobClient& blob) {
              auto body = BodyOf(bytes);
              blobs::StageBlockOptions request;
              request.TransactionalContentHash = HashOf(bytes);
              blob.StageBlock(Base64Encode(tag), body, request);
              return true;
            }));
    return tag;
  }

  void Complete(const OpenUpload& upload, const std::vector<std::string>& tags, int64_t size) override {
    std::vector<std::string> ids = BlockIds(tags);
    std::erase(ids, "");
    if (is_fenced_ ? CommitHidden(upload, ids, size) : CommitInPlace(upload, ids, size)) {
      AbortUpload(container_, upload);
    } else if (const auto object = container_.Stat(upload.key); !object || object->size != size) {
      throw UploadGone(container_.Describe(upload.key));
    }
  }

 private:
  // False if the upload or one of its blocks is gone. A blob that has these blocks already is left as it is.
  bool CommitInPlace(const OpenUpload& upload, const std::vector<std::string>& ids, int64_t size) {
    blobs::GetBlockListOptions request;
    request.ListType = blobs::Models::BlockListType::All;
    for (int race = 0;; ++race) {
      const auto object = container_.Stat(upload.key);
      auto answer = container_.Send(upload.key, [&](const auto& blob) { return blob.GetBlockList(request).Value; });
      const auto blocks = IsMissing(answer) ? blobs::Models::GetBlockListResult()
                                            : Granted("write", container_.Describe(upload.key), std::move(answer));
      using Block = blobs::Models::BlobBlock;
      if (object && object->size == size && std::ranges::equal(blocks.CommittedBlocks, ids, {}, &Block::Name))
        return true;
      std::map<std::string, int64_t> sizes;
      for (const Block& block : blocks.UncommittedBlocks) sizes[block.Name] = block.Size;
      int64_t found_bytes = 0;
      for (const std::string& id : ids) {
        if (!sizes.contains(id)) return false;
        found_bytes += sizes[id];
      }
      if (found_bytes != size || (!upload.id.empty() && !(IsHiddenUpload(upload) && container_.Stat(upload.id))))
        return false;
      const auto committed = container_.Commit(upload.key, ids, IfStill(object));
      if (committed) return true;
      if (!HasRaced(committed) || race == kCompleteRacesMax)
        ThrowFailure("write", container_.Describe(upload.key), committed.error());
    }
  }

  // False if the upload was aborted.
  bool CommitHidden(const OpenUpload& upload, const std::vector<std::string>& ids, int64_t size) {
    auto hidden = container_.Stat(upload.id);
    if (hidden && hidden->size != size) {
      // A retry after a lost reply fails the condition too.
      const auto committed = container_.Commit(upload.id, ids, IfStill(hidden));
      if (!HasRaced(committed)) Granted("write", container_.Describe(upload.key), committed);
      hidden = container_.Stat(upload.id);
    }
    if (!hidden || hidden->size != size) return false;
    auto copied = size <= kSyncCopyBytesMax ? CopyAtOnce(container_, container_, *hidden, upload.key)
                                            : std::unexpected(RequestFailure{413});
    if (!copied && !copied.error().is_transient() && container_.Stat(upload.id))
      copied = CopyInAccount(container_, *hidden, upload.key);
    if (!copied && !container_.Stat(upload.id)) return false;
    return Granted("write", container_.Describe(upload.key), copied);
  }

  Container& container_;
  bool is_fenced_;
};

}  // namespace

std::unique_ptr<PartUploads> NewPartUploads(Container& container, bool are_fenced) {
  return std::make_unique<Blocks>(container, are_fenced);
}

void AbortUpload(Container& container, const OpenUpload& upload) {
  if (IsHiddenUpload(upload)) container.Delete(upload.id);
}

}  // namespace lakefeed::azure
