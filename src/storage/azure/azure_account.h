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

  // Works out the account from the location, then the options, then the usual environment variables. Secrets that are
  // said to be for another account are not used. Throws kConfig if the settings are missing or malformed.
  static AzureAccount Find(const Location& place, const StorageOptions& options);
};

// Respells an Azure location so that it names its account, as other engines need in the paths that they read. Any other
// location, or one whose account is unknown, is returned as it is.
Location WithAzureAccount(const Location& place, const StorageOptions& options);

}  // namespace lakefeed
