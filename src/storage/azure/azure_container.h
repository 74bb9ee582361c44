#pragma once

// What the Azure store, its uploads and its copies share. It has the heavy headers of Azure's library, so only this
// folder includes it.

#include <azure/storage/blobs.hpp>
#include <mutex>

#include "net/requests.h"
#include "storage/azure/azure_account.h"
#include "storage/runtime.h"

namespace lakefeed::azure {

namespace blobs = Azure::Storage::Blobs;
namespace http = Azure::Core::Http;
using Azure::Core::Context;

// Sends one request, and turns what Azure's library throws into a RequestFailure. An Error passes through.
template <typename Request>
auto TrySending(const Request& request) -> Answer<decltype(request())> {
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

// Whether a request failed because its blob does not exist. A missing container does not count.
template <typename T>
bool IsMissing(const Answer<T>& answer) {
  return !answer && answer.error().status == 404 && answer.error().code != "ContainerNotFound";
}

// Whether a request failed because its If-Match or If-None-Match condition did not hold.
template <typename T>
bool FailsCondition(const Answer<T>& answer) {
  return !answer && (answer.error().status == 412 || answer.error().code == "BlobAlreadyExists");
}

// Whether a blob with this metadata stands for a folder. A hierarchical namespace shows its folders as empty blobs, and
// Hadoop leaves similar ones in a flat namespace.
bool IsFolder(const Azure::Storage::Metadata& metadata);
ObjectInfo InfoOf(std::string key, int64_t size, const Azure::DateTime& created, const Azure::DateTime& modified,
                  const Azure::ETag& etag, const blobs::Models::BlobHttpHeaders& headers);
// The ETag of a listed version, in quotes, as a condition needs it.
Azure::ETag TagOf(const ObjectInfo& object);
// The condition that a blob is still this version or, without `object`, that it is still absent.
blobs::BlobAccessConditions IfStill(const std::optional<ObjectInfo>& object);
// A request body that reads from `bytes`, which must outlive it.
Azure::Core::IO::MemoryBodyStream BodyOf(std::string_view bytes);
// The MD5 of `bytes`, by which the service checks what it receives.
Azure::Storage::ContentHash HashOf(std::string_view bytes);
// Azure's block ids for the tags that lakefeed gives to parts: each tag in Base64.
std::vector<std::string> BlockIds(const std::vector<std::string>& tags);

// Authenticates and sends the requests for the keys below one place in a container, with retries. Thread-safe.
class Container {
 public:
  // `runtime` must outlive the container. Throws kConfig if there are no credentials, or the endpoint is malformed.
  Container(Location root, StorageOptions options, const Runtime& runtime);

  const Location& root() const { return root_; }
  // What stands before every key: empty, or ending in '/'.
  const std::string& prefix() const { return prefix_; }
  const StorageOptions& options() const { return options_; }
  const Runtime& runtime() const { return runtime_; }
  const AzureAccount& account() const { return account_; }
  // The full name in the container of the blob for `key`.
  std::string NameOf(std::string_view key) const { return prefix_ + std::string(key); }
  std::string Describe(std::string_view key) const { return root_.Child(key).ToString(); }

  // Returns a client for the container. It is made anew whenever a catalog has lent another SAS token.
  blobs::BlobContainerClient Client();

  // Sends a request until it succeeds, fails for good, or has had its retries.
  template <typename Request>
  Answer<std::invoke_result_t<Request>> Persist(const Request& request) {
    auto answer = Retried(runtime_, [&] { return TrySending(request); });
    if (!answer) answer.error().has_fixed_credentials = !identity_ && !options_.lent_credentials;
    return answer;
  }

  // Calls `request` with a client for the blob at `key`, until it succeeds, fails for good, or has had its retries.
  template <typename Request>
  Answer<std::invoke_result_t<Request, blobs::BlockBlobClient>> Send(std::string_view key, const Request& request) {
    return Persist([&] { return request(Client().GetBlockBlobClient(NameOf(key))); });
  }

  // The properties of the blob at `key`, which may stand for a folder. Returns nothing if there is no such blob.
  std::optional<blobs::Models::BlobProperties> Properties(std::string_view key);
  // Describes the blob at `key`. Returns nothing if it is absent, or stands for a folder.
  std::optional<ObjectInfo> Stat(std::string_view key);

  // Writes a whole blob in one request.
  Answer<bool> Insert(std::string_view key, std::string_view bytes, const blobs::BlobAccessConditions& conditions);
  // Makes the blob at `key` from the staged blocks with these ids, in this order.
  Answer<bool> Commit(std::string_view key, const std::vector<std::string>& ids,
                      const blobs::BlobAccessConditions& conditions);
  // Deletes a blob and returns any failure, that of a missing blob included.
  Answer<bool> Remove(std::string_view key, const blobs::BlobAccessConditions& conditions = {});
  // Deletes a blob if it is there, and throws if that fails.
  void Delete(std::string_view key);

  // The URL from which the service may copy a blob, and the authorization to send with it, which may be empty.
  std::pair<std::string, std::string> AsCopySource(std::string_view key);
  // A random tag for a block. All block ids of a blob must have one length, so the tag is as long as those of the Rust
  // crate object_store, whose uploads lakefeed may finish.
  std::string NewTag() const;

 private:
  const Location root_;
  const std::string prefix_;
  const StorageOptions options_;
  const Runtime& runtime_;
  const AzureAccount account_;
  const std::shared_ptr<http::HttpTransport> transport_;
  std::shared_ptr<Azure::Storage::StorageSharedKeyCredential> key_;
  std::shared_ptr<Azure::Core::Credentials::TokenCredential> identity_;
  std::mutex mutex_;
  std::string sas_;
  std::optional<blobs::BlobContainerClient> container_;
};

}  // namespace lakefeed::azure
