#include "storage/azure/azure_store.h"

#include <algorithm>

#include "base/text.h"
#include "storage/azure/azure_copy.h"
#include "storage/azure/azure_uploads.h"
#include "storage/hidden_upload.h"
#include "storage/multipart_upload.h"

namespace lakefeed::azure {
namespace {

class AzureStore final : public ObjectStore {
 public:
  AzureStore(Location root, StorageOptions options, const Runtime& runtime)
      : container_(std::move(root), std::move(options), runtime) {}

  const Location& root() const override { return container_.root(); }

  void List(const ListOptions& options, const std::function<void(ObjectInfo)>& visit) override {
    Scan(options, [&](ObjectInfo object) {
      if (ShowsObject(options, object.key)) visit(std::move(object));
    });
  }

  std::optional<ObjectInfo> Stat(std::string_view key) override { return container_.Stat(key); }

  std::optional<std::string> Get(std::string_view key) override {
    auto answer = container_.Send(key, [&](const blobs::BlockBlobClient& blob) -> std::optional<std::string> {
      const auto reply = blob.Download().Value;
      if (IsFolder(reply.Details.Metadata)) return std::nullopt;
      std::string bytes(reply.BlobSize, '\0');
      ReadBody(*reply.BodyStream, bytes);
      // A blob that was written in blocks has no checksum, and one that was appended to may have an old one.
      if (reply.Details.HttpHeaders.ContentHash.Value != HashOf(bytes).Value &&
          Stat(key).transform([](const ObjectInfo& object) { return object.size; }) != std::ssize(bytes))
        throw http::TransportException(kUnprovenReply);
      return bytes;
    });
    ThrowIfArchived(key, answer);
    return IsMissing(answer) ? std::nullopt : Granted("read", Describe(key), std::move(answer));
  }

  std::unique_ptr<ObjectReader> Open(const ObjectInfo& object) override {
    return std::make_unique<Reader>(*this, object);
  }

  void Put(std::string_view key, std::string_view bytes) override {
    Granted("write", Describe(key), container_.Insert(key, bytes, {}));
  }

  PutOutcome PutIfAbsent(std::string_view key, std::string_view bytes) override {
    return PutIf(key, bytes, std::nullopt);
  }

  PutOutcome PutIfUnchanged(const ObjectInfo& listed, std::string_view bytes) override {
    return PutIf(listed.key, bytes, listed);
  }

  std::unique_ptr<Upload> StartUpload(std::string_view key) override {
    return StartMultipartUpload(*this, *blocks_, key);
  }

  std::unique_ptr<Upload> StartFencedUpload(std::string_view key) override {
    return StartMultipartUpload(*this, *hidden_blocks_, key);
  }

  bool CopyFrom(ObjectStore& from, const ObjectInfo& object, std::string_view key) override {
    auto* const source = dynamic_cast<AzureStore*>(&from);
    if (source == nullptr || !container_.options().GivesSameAccessAs(source->container_.options())) return false;
    const auto answer = object.size <= kSyncCopyBytesMax ? CopyAtOnce(container_, source->container_, object, key)
                                                         : CopyInBlocks(container_, source->container_, object, key);
    if (answer) return true;
    if (answer.error().is_transient()) ThrowFailure("copy to", Describe(key), answer.error());
    if (const auto now = from.Stat(object.key); !now || !now->IsSameAs(object))
      throw ObjectChanged(from.Describe(object.key), !now);
    // The service reads the source as any client does, and a firewall may keep it out.
    return false;
  }

  void Delete(std::string_view key) override { container_.Delete(key); }

  void DeleteIfUnchanged(const ObjectInfo& listed) override {
    const auto answer = container_.Remove(listed.key, IfStill(listed));
    if (!IsMissing(answer) && !FailsCondition(answer)) Granted("delete", Describe(listed.key), answer);
  }

  void DeleteFolder(std::string_view folder) override {
    const std::string key(folder.substr(0, folder.find_last_not_of('/') + 1));
    if (const auto blob = container_.Properties(key); !blob || !IsFolder(blob->Metadata)) return;
    bool is_empty = true;
    Scan({.folder = key + "/", .on_folder = [&](const std::string&) { is_empty = false; }},
         [&](const ObjectInfo&) { is_empty = false; });
    if (is_empty) std::ignore = container_.Remove(key);
  }

  PartUploads& parts() override { return *blocks_; }

  std::vector<OpenUpload> ListUploads() override {
    std::vector<OpenUpload> uploads;
    Scan({}, [&](const ObjectInfo& blob) {
      if (const auto upload = UploadHolding(blob.key); upload && upload->id == blob.key) uploads.push_back(*upload);
    });
    return uploads;
  }

  void AbortUpload(const OpenUpload& upload) override { azure::AbortUpload(container_, upload); }

 private:
  class Reader final : public ObjectReader {
   public:
    Reader(AzureStore& store, ObjectInfo object) : store_(store), object_(std::move(object)) {}
    void ReadAt(int64_t offset, std::span<char> out) override {
      if (!out.empty()) store_.ReadInto(object_, offset, out);
    }

   private:
    AzureStore& store_;
    ObjectInfo object_;
  };

  // Visits all blobs that the server lists, except those that stand for folders.
  void Scan(const ListOptions& options, const std::function<void(ObjectInfo)>& visit) {
    blobs::ListBlobsOptions request;
    if (const std::string prefix = container_.NameOf(options.folder); !prefix.empty()) request.Prefix = prefix;
    request.Include = blobs::Models::ListBlobsIncludeFlags::Metadata;
    if (const std::string start = StartOf(options); !start.empty())
      request.StartFrom = container_.NameOf(options.folder + start);
    const auto take = [&](const auto& send) {
      auto page = Granted("list", Describe(options.folder), container_.Persist(send));
      for (const blobs::Models::BlobItem& blob : page.Blobs) {
        if (!IsFolder(blob.Details.Metadata))
          visit(InfoOf(blob.Name.substr(container_.prefix().size()), blob.BlobSize, blob.Details.CreatedOn,
                       blob.Details.LastModified, blob.Details.ETag, blob.Details.HttpHeaders));
      }
      request.ContinuationToken = page.NextPageToken;
      return page;
    };
    do {
      if (options.on_folder) {
        const auto page = take([&] { return container_.Client().ListBlobsByHierarchy("/", request); });
        for (const std::string& name : page.BlobPrefixes) options.on_folder(name.substr(container_.prefix().size()));
      } else {
        take([&] { return container_.Client().ListBlobs(request); });
      }
    } while (!request.ContinuationToken.ValueOr("").empty());
  }

  // A name in the folder from which a listing misses nothing after `start_after`. A hierarchical namespace sorts '/'
  // first, so the name ends before any character that could sort otherwise. OneLake takes no such start.
  std::string StartOf(const ListOptions& options) const {
    if (!options.start_after.starts_with(options.folder) || container_.account().container_url.contains(".fabric."))
      return "";
    const std::string name = options.start_after.substr(options.folder.size());
    return {name.begin(),
            std::ranges::find_if(name, [](char c) { return !IsDigit(c) && !IsLetter(c) && c != '=' && c != '_'; })};
  }

  static void ReadBody(Azure::Core::IO::BodyStream& body, std::span<char> out) {
    uint8_t spare = 0;
    if (body.ReadToCount(reinterpret_cast<uint8_t*>(out.data()), out.size()) < out.size() || body.Read(&spare, 1) > 0)
      throw http::TransportException(kUnprovenReply);
  }

  template <typename T>
  void ThrowIfArchived(std::string_view key, const Answer<T>& answer) const {
    if (!answer && (answer.error().code == "BlobArchived" || answer.error().code == "BlobBeingRehydrated"))
      throw ObjectArchived(Describe(key));
  }

  void ReadInto(const ObjectInfo& object, int64_t offset, std::span<char> out) {
    blobs::DownloadBlobOptions request;
    request.Range = http::HttpRange{offset, std::ssize(out)};
    request.AccessConditions = IfStill(object);
    const auto answer = container_.Send(object.key, [&](const blobs::BlockBlobClient& blob) {
      ReadBody(*blob.Download(request).Value.BodyStream, out);
      return true;
    });
    if (IsMissing(answer) || FailsCondition(answer)) throw ObjectChanged(Describe(object.key), !Stat(object.key));
    ThrowIfArchived(object.key, answer);
    Granted("read", Describe(object.key), answer);
  }

  PutOutcome PutIf(std::string_view key, std::string_view bytes, const std::optional<ObjectInfo>& present) {
    const auto answer = container_.Insert(key, bytes, IfStill(present));
    if (answer) return PutOutcome::kCreated;
    if (FailsCondition(answer) || (present && IsMissing(answer))) return PutOutcome::kTaken;
    if (answer.error().is_transient()) return PutOutcome::kUnknown;
    ThrowFailure("write", Describe(key), answer.error());
  }

  Container container_;
  const std::unique_ptr<PartUploads> blocks_ = NewPartUploads(container_, false);
  const std::unique_ptr<PartUploads> hidden_blocks_ = NewPartUploads(container_, true);
};

}  // namespace
}  // namespace lakefeed::azure

std::shared_ptr<lakefeed::ObjectStore> lakefeed::OpenAzureStore(const Location& root, const StorageOptions& options,
                                                                const Runtime& runtime) {
  return std::make_shared<azure::AzureStore>(root, options, runtime);
}
