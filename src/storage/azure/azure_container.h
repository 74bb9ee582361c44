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

// Sends one request, and turns what the library throws into a failure.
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

template <typename T>
bool IsMissing(const Answer<T>& answer) {
  return !answer && answer.error().status == 404 && answer.error().code != "ContainerNotFound";
}

template <typename T>
bool FailsCondition(const Answer<T>& answer) {
  return !answer && (answer.error().status == 412 || answer.error().code == "BlobAlreadyExists");
}

// A hierarchical namespace shows its folders as empty blobs, and Hadoop leaves the like in a flat one.
bool IsFolder(const Azure::Storage::Metadata& metadata);
ObjectInfo InfoOf(std::string key, int64_t size, const Azure::DateTime& created, const Azure::DateTime& modified,
                  const Azure::ETag& etag, const blobs::Models::BlobHttpHeaders& headers);
Azure::ETag TagOf(const ObjectInfo& object);
// The condition that a blob is still this version or, without `object`, that it is still absent.
blobs::BlobAccessConditions IfStill(const std::optional<ObjectInfo>& object);
Azure::Core::IO::MemoryBodyStream BodyOf(std::string_view bytes);
Azure::Storage::ContentHash HashOf(std::string_view bytes);
// The ids that Azure knows blocks by, for our tags of them.
std::vector<std::string> BlockIds(const std::vector<std::string>& tags);

// Authenticates and sends the requests for the keys below one place in a container, with retries. Thread-safe.
class Container {
 public:
  // `runtime` must outlive it. Throws kConfig if there are no credentials, or the endpoint is malformed.
  Container(Location root, StorageOptions options, const Runtime& runtime);

  const Location& root() const { return root_; }
  // What stands before every key: empty, or ending in '/'.
  const std::string& prefix() const { return prefix_; }
  const StorageOptions& options() const { return options_; }
  const Runtime& runtime() const { return runtime_; }
  const AzureAccount& account() const { return account_; }
  std::string NameOf(std::string_view key) const { return prefix_ + std::string(key); }
  std::string Describe(std::string_view key) const { return root_.Child(key).ToString(); }

  // A client with the present SAS token.
  blobs::BlobContainerClient Client();

  // Sends a request until it succeeds, fails for good, or has had its retries.
  template <typename Request>
  Answer<std::invoke_result_t<Request>> Persist(const Request& request) {
    auto answer = Retried(runtime_, [&] { return TrySending(request); });
    if (!answer) answer.error().has_fixed_credentials = !identity_ && !options_.lent_credentials;
    return answer;
  }

  // As Persist, for a request about one blob.
  template <typename Request>
  Answer<std::invoke_result_t<Request, blobs::BlockBlobClient>> Send(std::string_view key, const Request& request) {
    return Persist([&] { return request(Client().GetBlockBlobClient(NameOf(key))); });
  }

  // Both give nothing if the blob is absent. Stat also does for a folder.
  std::optional<blobs::Models::BlobProperties> Properties(std::string_view key);
  std::optional<ObjectInfo> Stat(std::string_view key);

  // Writes a whole blob in one request.
  Answer<bool> Insert(std::string_view key, std::string_view bytes, const blobs::BlobAccessConditions& conditions);
  // Makes a blob of blocks that were staged.
  Answer<bool> Commit(std::string_view key, const std::vector<std::string>& ids,
                      const blobs::BlobAccessConditions& conditions);
  Answer<bool> Remove(std::string_view key, const blobs::BlobAccessConditions& conditions = {});
  // Removes a blob if it is there, and throws if that fails.
  void Delete(std::string_view key);

  // The URL by which the service may read a blob, and the value of the header that goes with it.
  std::pair<std::string, std::string> AsCopySource(std::string_view key);
  // A random tag for a block. All block ids of a blob must have one length, here that of the crate object_store's.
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
