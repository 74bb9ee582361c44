#include "storage/azure/azure_container.h"

#include <azure/core/http/curl_transport.hpp>
#include <azure/identity/default_azure_credential.hpp>
#include <csignal>

#include "base/checksum.h"
#include "base/text.h"
#include "storage/azure/azure_transport.h"

namespace lakefeed::azure {
namespace {

using Azure::Core::Credentials::TokenCredential;

std::string AccessToken(const TokenCredential& identity) {
  Azure::Core::Credentials::TokenRequestContext request;
  request.Scopes = {"https://storage.azure.com/.default"};
  return identity.GetToken(request, Context().WithDeadline(std::chrono::system_clock::now() + std::chrono::minutes(1)))
      .Token;
}

// All stores share one identity, so that a token is fetched once. Until a first token has come, a failure counts as
// permanent.
std::shared_ptr<TokenCredential> DefaultIdentity(const std::string& account) {
  static std::mutex mutex;
  static auto& identity = *new std::shared_ptr<TokenCredential>;
  const std::scoped_lock lock(mutex);
  if (identity) return identity;
  const auto found = TrySending([] {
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

}  // namespace

bool IsFolder(const Azure::Storage::Metadata& metadata) {
  const auto flag = metadata.find("hdi_isfolder");
  return flag != metadata.end() && EqualsIgnoringCase(flag->second, "true");
}

ObjectInfo InfoOf(std::string key, int64_t size, const Azure::DateTime& created, const Azure::DateTime& modified,
                  const Azure::ETag& etag, const blobs::Models::BlobHttpHeaders& headers) {
  // A listing gives the ETag without the quotes that a header has.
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

Container::Container(Location root, StorageOptions options, const Runtime& runtime)
    : root_(std::move(root)),
      prefix_(root_.path().empty() ? "" : root_.path() + "/"),
      options_(std::move(options)),
      runtime_(runtime),
      account_(AzureAccount::Find(root_, options_)),
      transport_(NewTransport(runtime)) {
  if (!account_.key.empty()) {
    key_ = std::make_shared<Azure::Storage::StorageSharedKeyCredential>(account_.name, account_.key);
  } else if (account_.sas.empty() && !options_.anonymous && !options_.lent_credentials) {
    identity_ = DefaultIdentity(account_.name);
  }
  if (!TrySending([&] { return Client(); }))
    throw Error(ErrorKind::kConfig, "the endpoint or the SAS token for {} is malformed", root_.ToString());
}

blobs::BlobContainerClient Container::Client() {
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

std::optional<blobs::Models::BlobProperties> Container::Properties(std::string_view key) {
  if (NameOf(key).empty()) return std::nullopt;
  auto answer = Send(key, [](const blobs::BlockBlobClient& blob) { return blob.GetProperties().Value; });
  if (IsMissing(answer)) return std::nullopt;
  return Granted("read", Describe(key), std::move(answer));
}

std::optional<ObjectInfo> Container::Stat(std::string_view key) {
  const auto blob = Properties(key);
  if (!blob || IsFolder(blob->Metadata)) return std::nullopt;
  return InfoOf(std::string(key), blob->BlobSize, blob->CreatedOn, blob->LastModified, blob->ETag, blob->HttpHeaders);
}

Answer<bool> Container::Insert(std::string_view key, std::string_view bytes,
                               const blobs::BlobAccessConditions& conditions) {
  blobs::UploadBlockBlobOptions request;
  request.TransactionalContentHash = HashOf(bytes);
  request.AccessConditions = conditions;
  return Send(key, [&](const blobs::BlockBlobClient& blob) {
    auto body = BodyOf(bytes);
    blob.Upload(body, request);
    return true;
  });
}

Answer<bool> Container::Commit(std::string_view key, const std::vector<std::string>& ids,
                               const blobs::BlobAccessConditions& conditions) {
  blobs::CommitBlockListOptions request;
  request.AccessConditions = conditions;
  return Send(key, [&](const blobs::BlockBlobClient& blob) {
    blob.CommitBlockList(ids, request);
    return true;
  });
}

Answer<bool> Container::Remove(std::string_view key, const blobs::BlobAccessConditions& conditions) {
  blobs::DeleteBlobOptions request;
  request.AccessConditions = conditions;
  return Send(key, [&](const blobs::BlockBlobClient& blob) { return blob.Delete(request).Value.Deleted; });
}

void Container::Delete(std::string_view key) {
  const auto answer = Remove(key);
  if (!IsMissing(answer)) Granted("delete", Describe(key), answer);
}

std::pair<std::string, std::string> Container::AsCopySource(std::string_view key) {
  const std::string url = Client().GetBlobClient(NameOf(key)).GetUrl();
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

std::string Container::NewTag() const {
  return fmt::format("{:016x}{:016x}", runtime_.random->Next(), runtime_.random->Next());
}

}  // namespace lakefeed::azure
