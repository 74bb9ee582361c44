#pragma once

#include <string>

#include "base/location.h"
#include "storage/storage_options.h"

namespace lakefeed {

// Where an Azure location's container is, and the secret that opens it. With neither secret, requests are anonymous
// or carry a token of Microsoft Entra ID.
struct AzureAccount {
  std::string name;
  std::string container_url;
  std::string key;
  std::string sas;  // a query, without its question mark

  // The location comes first, then the options, then the usual variables. Secrets that are said to be for another
  // account are not used. Throws kConfig.
  static AzureAccount Find(const Location& place, const StorageOptions& options);
};

// For paths that other engines will read: they need an Azure location to name its account. Others stay as they are.
Location WithAzureAccount(const Location& place, const StorageOptions& options);

}  // namespace lakefeed
