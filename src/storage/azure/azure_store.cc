#include "storage/azure/azure_store.h"

#include <algorithm>
#include <azure/core/http/curl_transport.hpp>
#include <azure/identity/default_azure_credential.hpp>
#include <azure/storage/blobs.hpp>
#include <csignal>
#include <map>
#include <mutex>

#include "base/checksum.h"
#include "base/text.h"
#include "storage/azure/azure_account.h"
#include "storage/hidden_upload.h"
#include "storage/http.h"
#include "storage/multipart_upload.h"
#include "storage/requests.h"

namespace lakefeed {
namespace {

namespace blobs = Azure::Storage::Blobs;
namespace http = Azure::Core::Http;
using Azure::Core::Context;
using Azure::Core::Credentials::TokenCredential;

// The most that Copy Blob From URL takes.
constexpr int64_t kSyncCopyBytesMax = 256 * kMiB;
constexpr int64_t kCopyBlockBytes = 100 * kMiB;
constexpr int kCompleteRacesMax = 5;
// Left alone, the service keeps a copy pending for two weeks.
constexpr int64_t kCopyStallMsMax = 5 * kMinuteMs;

// Carries the library's requests. Its own transport cannot be given a limit on silence, and does not heed a stop.
class Transport final : public http::HttpTransport {
 public:
  explicit Transport(const Runtime& runtime) : http_(runtime) {}

  std::unique_ptr<http::RawResponse> Send(http::Request& request, const Context& context) override {
    const std::string method = request.GetMethod().ToString();
    const auto headers = request.GetHeaders();
    HttpRequest sent{.url = request.GetUrl().GetAbsoluteUrl(),
                     .timeout_ms = headers.contains("x-ms-copy-source") ? 5 * kMinuteMs : 30 * kSecondMs,
                     .method = method.c_str(),
                     .is_verbatim = true};
    // What is signed must be what is sent, so libcurl may neither add a type nor drop an empty header.
    if (!headers.contains("content-type")) sent.headers.emplace_back("Content-Type:");
    for (const auto& [name, value] : headers)
      sent.headers.push_back(value.empty() ? name + ";" : fmt::format("{}: {}", name, value));
    if (method == "PUT") {
      std::string& body = sent.body.emplace(request.GetBodyStream()->Length(), '\0');
      request.GetBodyStream()->ReadToCount(reinterpret_cast<uint8_t*>(body.data()), body.size(), context);
    }
    HttpResponse reply = http_.Send(sent);
    if (reply.status == 0) throw http::TransportException(reply.body);
    if (!IsAzures(sent, reply)) throw http::TransportException(kUnprovenReply);
    auto response = std::make_unique<http::RawResponse>(1, 1, static_cast<http::HttpStatusCode>(reply.status), "");
    for (const auto& [name, value] : reply.headers) response->SetHeader(name, value);
    response->SetBodyStream(std::make_unique<Body>(std::move(reply.body)));
    return response;
  }

 private:
  class Body final : public Azure::Core::IO::BodyStream {
   public:
    explicit Body(std::string bytes) : bytes_(std::move(bytes)) {}
    int64_t Length() const override { return std::ssize(bytes_); }

   private:
    size_t OnRead(uint8_t* out, size_t count, const Context& /*context*/) override {
      count = bytes_.copy(reinterpret_cast<char*>(out), count, offset_);
      offset_ += count;
      return count;
    }

    std::string bytes_;
    size_t offset_ = 0;
  };

  // The library would take a gateway's 200 for an empty listing or a blob's bytes, and its 404 for a missing blob.
  static bool IsAzures(const HttpRequest& request, const HttpResponse& reply) {
    if (reply.status >= 300 && reply.status != 404) return true;
    if (reply.Header("x-ms-request-id").empty()) return false;
    if (reply.status != 200 || request.method != std::string_view("GET")) return true;
    if (request.url.contains("comp=blocklist"))
      return reply.body.contains("</BlockList>") || reply.body.contains("<BlockList/>") ||
             reply.body.contains("<BlockList />");
    return !request.url.contains("comp=list") || Trim(reply.body).ends_with("</EnumerationResults>");
  }

  HttpPool http_;
};

template <typename Request>
auto Attempt(const Request& request) -> Answer<decltype(request())> {
  try {
    return request();
  } catch (const Error&) {
    throw;
  } catch (const http::TransportException& error) {
    return std::unexpected(RequestFailure{.message = error.what()});
  } catch (const Azure::Core::RequestFailedException& error) {
    return std::unexpected(RequestFailure{static_cast<int>(error.StatusCode), error.ErrorCode, error.Message});
  } catch (const Azure::Core::OperationCancelledException&) {
    return std::unexpected(RequestFailure{.message = "no reply in time"});
  } catch (const Azure::Core::Credentials::AuthenticationException&) {
    return std::unexpected(RequestFailure{.message = "the access token was not renewed"});
  } catch (const std::runtime_error&) {
    return std::unexpected(RequestFailure{.message = "the reply is cut short, or is not Azure's"});
  } catch (const std::logic_error&) {
    return std::unexpected(RequestFailure{.message = "the reply is not Azure's"});
  }
}

template <typename T>
bool IsMissing(const Answer<T>& answer) {
  return !answer && answer.error().status == 404 && answer.error().code != "ContainerNotFound";
}

template <typename T>
bool FailsCondition(const Answer<T>& answer) {
  return !answer && (answer.error().status == 412 || answer.error().code == "BlobAlreadyExists");
}

// Whether a commit of blocks failed because the blob or its blocks had changed.
bool HasRaced(const Answer<bool>& commit) {
  return FailsCondition(commit) || IsMissing(commit) || (!commit && commit.error().code == "InvalidBlockList");
}

// A hierarchical namespace shows its folders as empty blobs, and Hadoop leaves the like in a flat one.
bool IsFolder(const Azure::Storage::Metadata& metadata) {
  const auto flag = metadata.find("hdi_isfolder");
  return flag != metadata.end() && EqualsIgnoringCase(flag->second, "true");
}

ObjectInfo InfoOf(std::string key, int64_t size, const Azure::DateTime& created, const Azure::DateTime& modified,
                  const Azure::ETag& etag, const blobs::Models::BlobHttpHeaders& headers) {
  // A listing gives it without the quotes of a header.
  std::string version = etag.HasValue() ? etag.ToString() : "";
  std::erase(version, '"');
  const auto in_ms = [](const Azure::DateTime& time) {
    return std::chrono::duration_cast<std::chrono::milliseconds>(time - Azure::DateTime(1970)).count();
  };
  return {std::move(key),  size,
          in_ms(modified), version,
          Hash64(version), Md5::FromBytes(std::string(std::from_range, headers.ContentHash.Value)),
          in_ms(created)};
}

Azure::ETag TagOf(const ObjectInfo& object) { return Azure::ETag(fmt::format("\"{}\"", object.version)); }

blobs::BlobAccessConditions IfStill(const std::optional<ObjectInfo>& object) {
  blobs::BlobAccessConditions conditions;
  (object ? conditions.IfMatch : conditions.IfNoneMatch) = object ? TagOf(*object) : Azure::ETag::Any();
  return conditions;
}

Azure::Core::IO::MemoryBodyStream BodyOf(std::string_view bytes) {
  return Azure::Core::IO::MemoryBodyStream(reinterpret_cast<const uint8_t*>(bytes.empty() ? "" : bytes.data()),
                                           bytes.size());
}

Azure::Storage::ContentHash HashOf(std::string_view bytes) {
  return {std::vector<uint8_t>(std::from_range, Md5::Of(bytes)), Azure::Storage::HashAlgorithm::Md5};
}

std::vector<std::string> BlockIds(const std::vector<std::string>& tags) {
  std::vector<std::string> ids;
  for (const std::string& tag : tags) ids.push_back(Base64Encode(tag));
  return ids;
}

std::string AccessToken(const TokenCredential& identity) {
  Azure::Core::Credentials::TokenRequestContext request;
  request.Scopes = {"https://storage.azure.com/.default"};
  return identity.GetToken(request, Context().WithDeadline(std::chrono::system_clock::now() + std::chrono::minutes(1)))
      .Token;
}

// All stores share it, so that a token is fetched once. A failure counts as lasting until one has been had.
std::shared_ptr<TokenCredential> DefaultIdentity(const std::string& account) {
  static std::mutex mutex;
  static auto& identity = *new std::shared_ptr<TokenCredential>;
  const std::scoped_lock lock(mutex);
  if (identity) return identity;
  const auto found = Attempt([] {
    std::signal(SIGPIPE, SIG_IGN);
    http::CurlTransportOptions curl;
    curl.NoSignal = true;
    curl.ConnectionTimeout = std::chrono::seconds(5);
    Azure::Core::Credentials::TokenCredentialOptions options;
    options.Transport.Transport = std::make_shared<http::CurlTransport>(curl);
    auto fresh = std::make_shared<Azure::Identity::DefaultAzureCredential>(options);
    AccessToken(*fresh);
    return fresh;
  });
  if (!found) {
    throw Error(ErrorKind::kConfig,
                "no Azure credentials were found for the account {}; set AZURE_STORAGE_KEY, AZURE_STORAGE_SAS_TOKEN or "
                "AZURE_STORAGE_CONNECTION_STRING, give it an identity (AZURE_CLIENT_ID and the like, or `az login`), "
                "or set the storage key anonymous to true",
                account);
  }
  return identity = *found;
}

class AzureStore final : public ObjectStore {
 public:
  AzureStore(Location root, StorageOptions options, const Runtime& runtime)
      : root_(std::move(root)),
        prefix_(root_.path().empty() ? "" : root_.path() + "/"),
        options_(std::move(options)),
        runtime_(runtime),
        account_(AzureAccount::Find(root_, options_)) {
    if (!account_.key.empty()) {
      key_ = std::make_shared<Azure::Storage::StorageSharedKeyCredential>(account_.name, account_.key);
    } else if (account_.sas.empty() && !options_.anonymous && !options_.lent_credentials) {
      identity_ = DefaultIdentity(account_.name);
    }
    if (!Attempt([&] { return Container(); }))
      throw Error(ErrorKind::kConfig, "the endpoint or the SAS token for {} is malformed", root_.ToString());
  }

  const Location& root() const override { return root_; }

  void List(const ListOptions& options, const std::function<void(ObjectInfo)>& visit) override {
    Scan(options, [&](ObjectInfo object) {
      if (ShowsObject(options, object.key)) visit(std::move(object));
    });
  }

  std::optional<ObjectInfo> Stat(std::string_view key) override {
    const auto blob = Properties(key);
    if (!blob || IsFolder(blob->Metadata)) return std::nullopt;
    return InfoOf(std::string(key), blob->BlobSize, blob->CreatedOn, blob->LastModified, blob->ETag, blob->HttpHeaders);
  }

  std::optional<std::string> Get(std::string_view key) override {
    auto answer = Send(key, [&](const blobs::BlockBlobClient& blob) -> std::optional<std::string> {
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
    Granted("write", Describe(key), Insert(key, bytes, {}));
  }

  PutOutcome PutIfAbsent(std::string_view key, std::string_view bytes) override {
    return PutIf(key, bytes, std::nullopt);
  }

  PutOutcome PutIfUnchanged(const ObjectInfo& listed, std::string_view bytes) override {
    return PutIf(listed.key, bytes, listed);
  }

  std::unique_ptr<Upload> StartUpload(std::string_view key) override {
    return StartMultipartUpload(*this, blocks_, key);
  }

  std::unique_ptr<Upload> StartFencedUpload(std::string_view key) override {
    return StartMultipartUpload(*this, hidden_blocks_, key);
  }

  bool CopyFrom(ObjectStore& from, const ObjectInfo& object, std::string_view key) override {
    auto* const source = dynamic_cast<AzureStore*>(&from);
    if (source == nullptr || !options_.GivesSameAccessAs(source->options_)) return false;
    const auto answer =
        object.size <= kSyncCopyBytesMax ? CopyAtOnce(*source, object, key) : CopyInBlocks(*source, object, key);
    if (answer) return true;
    if (answer.error().is_transient()) ThrowFailure("copy to", Describe(key), answer.error());
    if (const auto now = from.Stat(object.key); !now || !now->IsSameAs(object))
      throw ObjectChanged(from.Describe(object.key), !now);
    // The service reads the source as any client does, and a firewall may keep it out.
    return false;
  }

  void Delete(std::string_view key) override {
    const auto answer = Remove(key);
    if (!IsMissing(answer)) Granted("delete", Describe(key), answer);
  }

  void DeleteIfUnchanged(const ObjectInfo& listed) override {
    const auto answer = Remove(listed.key, IfStill(listed));
    if (!IsMissing(answer) && !FailsCondition(answer)) Granted("delete", Describe(listed.key), answer);
  }

  void DeleteFolder(std::string_view folder) override {
    const std::string key(folder.substr(0, folder.find_last_not_of('/') + 1));
    if (const auto blob = Properties(key); !blob || !IsFolder(blob->Metadata)) return;
    bool is_empty = true;
    Scan({.folder = key + "/", .on_folder = [&](const std::string&) { is_empty = false; }},
         [&](const ObjectInfo&) { is_empty = false; });
    if (is_empty) std::ignore = Remove(key);
  }

  PartUploads& parts() override { return blocks_; }

  std::vector<OpenUpload> ListUploads() override {
    std::vector<OpenUpload> uploads;
    Scan({}, [&](const ObjectInfo& blob) {
      if (const auto upload = UploadHolding(blob.key); upload && upload->id == blob.key) uploads.push_back(*upload);
    });
    return uploads;
  }

  // No request drops a blob's uncommitted blocks without risk to the blob. Azure does it after a week.
  void AbortUpload(const OpenUpload& upload) override {
    if (IsHiddenUpload(upload)) Delete(upload.id);
  }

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

  // Azure has no uploads, only a blob's uncommitted blocks. So an upload is a hidden blob that says it is open, and
  // each sending of a part is a block with an id of its own. Another program's upload has an empty id, and no such
  // blob. A fenced upload keeps its blocks in the hidden blob and is copied from there, which fails once that is
  // deleted.
  class Blocks final : public PartUploads {
   public:
    Blocks(AzureStore& store, bool is_fenced) : store_(store), is_fenced_(is_fenced) {}

    PartLimits limits() const override {
      return {.part_bytes_min = 1, .part_bytes_max = 4000 * kMiB, .parts_max = 50'000};
    }

    std::string Begin(std::string_view key) override {
      std::string id = HiddenUploadKey(key, store_.runtime_.random->Next());
      Granted("write", store_.Describe(key), store_.Insert(id, "", {}));
      return id;
    }

    std::string PutPart(const OpenUpload& upload, int /*number*/, std::string_view bytes) override {
      std::string tag = store_.NewTag();
      // A block cannot be empty, and Complete leaves such a part out.
      if (bytes.empty()) return "";
      Granted("write", store_.Describe(upload.key),
              store_.Send(is_fenced_ ? upload.id : upload.key, [&](const blobs::BlockBlobClient& blob) {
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
      if (is_fenced_ ? store_.CommitHidden(upload, ids, size) : store_.CommitInPlace(upload, ids, size)) {
        store_.AbortUpload(upload);
      } else if (const auto object = store_.Stat(upload.key); !object || object->size != size) {
        throw UploadGone(store_.Describe(upload.key));
      }
    }

   private:
    AzureStore& store_;
    bool is_fenced_;
  };

  // A client with the present SAS token.
  blobs::BlobContainerClient Container() {
    const std::string sas = options_.lent_credentials ? options_.lent_credentials().session_token : account_.sas;
    const std::scoped_lock lock(mutex_);
    if (container_ && sas == sas_) return *container_;
    sas_ = sas;
    blobs::BlobClientOptions settings;
    settings.Transport.Transport = transport_;
    settings.Retry.MaxRetries = 0;
    const std::string url = account_.container_url + (sas.empty() || sas.starts_with('?') ? "" : "?") + sas;
    if (key_) return container_.emplace(url, key_, settings);
    return identity_ ? container_.emplace(url, identity_, settings) : container_.emplace(url, settings);
  }

  template <typename Request>
  Answer<std::invoke_result_t<Request, blobs::BlockBlobClient>> Send(std::string_view key, const Request& request) {
    return Persist([&] { return request(Container().GetBlockBlobClient(NameOf(key))); });
  }

  template <typename Request>
  Answer<std::invoke_result_t<Request>> Persist(const Request& request) {
    auto answer = Retried(runtime_, [&] { return Attempt(request); });
    if (!answer) answer.error().has_fixed_credentials = !identity_ && !options_.lent_credentials;
    return answer;
  }

  // Visits all blobs that the server lists, folders apart.
  void Scan(const ListOptions& options, const std::function<void(ObjectInfo)>& visit) {
    blobs::ListBlobsOptions request;
    if (const std::string prefix = NameOf(options.folder); !prefix.empty()) request.Prefix = prefix;
    request.Include = blobs::Models::ListBlobsIncludeFlags::Metadata;
    if (const std::string start = StartOf(options); !start.empty()) request.StartFrom = NameOf(options.folder + start);
    const auto take = [&](const auto& send) {
      auto page = Granted("list", Describe(options.folder), Persist(send));
      for (const blobs::Models::BlobItem& blob : page.Blobs) {
        if (!IsFolder(blob.Details.Metadata))
          visit(InfoOf(blob.Name.substr(prefix_.size()), blob.BlobSize, blob.Details.CreatedOn,
                       blob.Details.LastModified, blob.Details.ETag, blob.Details.HttpHeaders));
      }
      request.ContinuationToken = page.NextPageToken;
      return page;
    };
    do {
      if (options.on_folder) {
        const auto page = take([&] { return Container().ListBlobsByHierarchy("/", request); });
        for (const std::string& name : page.BlobPrefixes) options.on_folder(name.substr(prefix_.size()));
      } else {
        take([&] { return Container().ListBlobs(request); });
      }
    } while (!request.ContinuationToken.ValueOr("").empty());
  }

  // A name in the folder from which a listing misses nothing after `start_after`. A hierarchical namespace sorts '/'
  // first, so the name ends before any character that could sort otherwise. OneLake takes no such start.
  std::string StartOf(const ListOptions& options) const {
    if (!options.start_after.starts_with(options.folder) || account_.container_url.contains(".fabric.")) return "";
    const std::string name = options.start_after.substr(options.folder.size());
    return {name.begin(),
            std::ranges::find_if(name, [](char c) { return !IsDigit(c) && !IsLetter(c) && c != '=' && c != '_'; })};
  }

  std::optional<blobs::Models::BlobProperties> Properties(std::string_view key) {
    if (NameOf(key).empty()) return std::nullopt;
    auto answer = Send(key, [](const blobs::BlockBlobClient& blob) { return blob.GetProperties().Value; });
    if (IsMissing(answer)) return std::nullopt;
    return Granted("read", Describe(key), std::move(answer));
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
    const auto answer = Send(object.key, [&](const blobs::BlockBlobClient& blob) {
      ReadBody(*blob.Download(request).Value.BodyStream, out);
      return true;
    });
    if (IsMissing(answer) || FailsCondition(answer)) throw ObjectChanged(Describe(object.key), !Stat(object.key));
    ThrowIfArchived(object.key, answer);
    Granted("read", Describe(object.key), answer);
  }

  Answer<bool> Insert(std::string_view key, std::string_view bytes, const blobs::BlobAccessConditions& conditions) {
    blobs::UploadBlockBlobOptions request;
    request.TransactionalContentHash = HashOf(bytes);
    request.AccessConditions = conditions;
    return Send(key, [&](const blobs::BlockBlobClient& blob) {
      auto body = BodyOf(bytes);
      blob.Upload(body, request);
      return true;
    });
  }

  PutOutcome PutIf(std::string_view key, std::string_view bytes, const std::optional<ObjectInfo>& present) {
    const auto answer = Insert(key, bytes, IfStill(present));
    if (answer) return PutOutcome::kCreated;
    if (FailsCondition(answer) || (present && IsMissing(answer))) return PutOutcome::kTaken;
    if (answer.error().is_transient()) return PutOutcome::kUnknown;
    ThrowFailure("write", Describe(key), answer.error());
  }

  Answer<bool> Remove(std::string_view key, const blobs::BlobAccessConditions& conditions = {}) {
    blobs::DeleteBlobOptions request;
    request.AccessConditions = conditions;
    return Send(key, [&](const blobs::BlockBlobClient& blob) { return blob.Delete(request).Value.Deleted; });
  }

  Answer<bool> Commit(std::string_view key, const std::vector<std::string>& ids,
                      const blobs::BlobAccessConditions& conditions) {
    blobs::CommitBlockListOptions request;
    request.AccessConditions = conditions;
    return Send(key, [&](const blobs::BlockBlobClient& blob) {
      blob.CommitBlockList(ids, request);
      return true;
    });
  }

  // False if the upload or one of its blocks is gone. A blob that has these blocks already is left as it is.
  bool CommitInPlace(const OpenUpload& upload, const std::vector<std::string>& ids, int64_t size) {
    blobs::GetBlockListOptions request;
    request.ListType = blobs::Models::BlockListType::All;
    for (int race = 0;; ++race) {
      const auto object = Stat(upload.key);
      auto answer = Send(upload.key, [&](const auto& blob) { return blob.GetBlockList(request).Value; });
      const auto blocks = IsMissing(answer) ? blobs::Models::GetBlockListResult()
                                            : Granted("write", Describe(upload.key), std::move(answer));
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
      if (found_bytes != size || (!upload.id.empty() && !(IsHiddenUpload(upload) && Stat(upload.id)))) return false;
      const auto committed = Commit(upload.key, ids, IfStill(object));
      if (committed) return true;
      if (!HasRaced(committed) || race == kCompleteRacesMax)
        ThrowFailure("write", Describe(upload.key), committed.error());
    }
  }

  // False if the upload was aborted.
  bool CommitHidden(const OpenUpload& upload, const std::vector<std::string>& ids, int64_t size) {
    auto hidden = Stat(upload.id);
    if (hidden && hidden->size != size) {
      // A retry after a lost reply fails the condition too.
      const auto committed = Commit(upload.id, ids, IfStill(hidden));
      if (!HasRaced(committed)) Granted("write", Describe(upload.key), committed);
      hidden = Stat(upload.id);
    }
    if (!hidden || hidden->size != size) return false;
    auto copied =
        size <= kSyncCopyBytesMax ? CopyAtOnce(*this, *hidden, upload.key) : std::unexpected(RequestFailure{413});
    if (!copied && !copied.error().is_transient() && Stat(upload.id)) copied = CopyInAccount(*hidden, upload.key);
    if (!copied && !Stat(upload.id)) return false;
    return Granted("write", Describe(upload.key), copied);
  }

  // The URL by which the service may read a blob, and the value of the header that goes with it.
  std::pair<std::string, std::string> AsCopySource(std::string_view key) {
    const std::string url = Container().GetBlobClient(NameOf(key)).GetUrl();
    if (!key_) return {url, identity_ ? "Bearer " + AccessToken(*identity_) : ""};
    Azure::Storage::Sas::BlobSasBuilder sas;
    sas.Protocol = Azure::Storage::Sas::SasProtocol::HttpsAndHttp;
    sas.ExpiresOn = std::chrono::system_clock::now() + std::chrono::hours(1);
    sas.BlobContainerName = BaseName(account_.container_url);
    sas.BlobName = NameOf(key);
    sas.Resource = Azure::Storage::Sas::BlobSasResource::Blob;
    sas.SetPermissions(Azure::Storage::Sas::BlobSasPermissions::Read);
    return {url + sas.GenerateSasToken(*key_), ""};
  }

  Answer<bool> CopyAtOnce(AzureStore& source, const ObjectInfo& object, std::string_view key) {
    return Send(key, [&](const blobs::BlockBlobClient& blob) {
      blobs::CopyBlobFromUriOptions request;
      std::string url;
      std::tie(url, request.SourceAuthorization) = source.AsCopySource(object.key);
      request.SourceAccessConditions.IfMatch = TagOf(object);
      blob.CopyFromUri(url, request);
      return true;
    });
  }

  Answer<bool> CopyInBlocks(AzureStore& source, const ObjectInfo& object, std::string_view key) {
    const int64_t block_bytes = std::max(kCopyBlockBytes, object.size / blocks_.limits().parts_max + 1);
    std::vector<std::string> tags((object.size + block_bytes - 1) / block_bytes);
    std::vector<Answer<bool>> answers(tags.size());
    std::atomic<bool> has_failed = false;
    ParallelFor(tags.size(), kRequestConcurrency, [&](size_t i) {
      if (has_failed) return;
      runtime_.ThrowIfStopped();
      const int64_t begin = static_cast<int64_t>(i) * block_bytes;
      tags[i] = NewTag();
      answers[i] = Send(key, [&](const blobs::BlockBlobClient& blob) {
        blobs::StageBlockFromUriOptions request;
        std::string url;
        std::tie(url, request.SourceAuthorization) = source.AsCopySource(object.key);
        request.SourceAccessConditions.IfMatch = TagOf(object);
        request.SourceRange = http::HttpRange{begin, std::min(block_bytes, object.size - begin)};
        blob.StageBlockFromUri(Base64Encode(tags[i]), url, request);
        return true;
      });
      if (!answers[i]) has_failed = true;
    });
    for (const Answer<bool>& answer : answers) {
      if (!answer) return answer;
    }
    return Commit(key, BlockIds(tags), {});
  }

  // Copy Blob takes any size and passes firewalls, but the service may choose to show an empty blob while it works.
  Answer<bool> CopyInAccount(const ObjectInfo& object, std::string_view key) {
    auto status = Send(key, [&](const blobs::BlockBlobClient& blob) {
      blob.StartCopyFromUri(Container().GetBlobClient(NameOf(object.key)).GetUrl());
      return true;
    });
    std::string progress;
    for (int64_t moved_ms = SteadyMs(); status; runtime_.clock->SleepMs(200)) {
      const auto blob = Properties(key);
      const auto state =
          blob ? blob->CopyStatus.ValueOr(blobs::Models::CopyStatus::Success) : blobs::Models::CopyStatus::Failed;
      if (state == blobs::Models::CopyStatus::Success) break;
      if (blob && state == blobs::Models::CopyStatus::Pending) {
        if (std::exchange(progress, blob->CopyProgress.ValueOr("")) != blob->CopyProgress.ValueOr(""))
          moved_ms = SteadyMs();
        if (SteadyMs() - moved_ms < kCopyStallMsMax && !runtime_.stop_requested) continue;
        auto aborted = Send(key, [&](const blobs::BlockBlobClient& client) {
          client.AbortCopyFromUri(blob->CopyId.ValueOr(""));
          return true;
        });
        if (!aborted && aborted.error().code == "NoPendingCopyOperation") continue;
        if (!aborted) return aborted;
      }
      Delete(key);
      return std::unexpected(RequestFailure{.message = "the copy was given up"});
    }
    return status;
  }

  // All block ids of a blob must have one length, which is also that of the crate object_store's.
  std::string NewTag() const { return fmt::format("{:016x}{:016x}", runtime_.random->Next(), runtime_.random->Next()); }
  std::string NameOf(std::string_view key) const { return prefix_ + std::string(key); }

  Location root_;
  std::string prefix_;
  StorageOptions options_;
  const Runtime& runtime_;
  AzureAccount account_;
  std::shared_ptr<Azure::Storage::StorageSharedKeyCredential> key_;
  std::shared_ptr<TokenCredential> identity_;
  std::shared_ptr<Transport> transport_ = std::make_shared<Transport>(runtime_);
  Blocks blocks_{*this, false};
  Blocks hidden_blocks_{*this, true};
  std::mutex mutex_;
  std::string sas_;
  std::optional<blobs::BlobContainerClient> container_;
};

}  // namespace

std::shared_ptr<ObjectStore> OpenAzureStore(const Location& root, const StorageOptions& options,
                                            const Runtime& runtime) {
  return std::make_shared<AzureStore>(root, options, runtime);
}

}  // namespace lakefeed
