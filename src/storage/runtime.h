#pragma once

#include <functional>
#include <memory>

#include "base/location.h"
#include "base/work/work_context.h"
#include "net/database.h"
#include "net/http.h"
#include "storage/object_store.h"
#include "storage/storage_options.h"

namespace lakefeed {

struct Runtime;

// Opens the kind of store that a location's scheme names. Throws kConfig for a scheme that lakefeed does not know.
std::shared_ptr<ObjectStore> OpenStore(const Location& root, const StorageOptions& options, const Runtime& runtime);

// All that the higher layers take from the outside world: a WorkContext, and the ways to reach stores and servers. A
// test can replace each. A Runtime must outlive whatever it is passed to.
struct Runtime : WorkContext {
  std::function<std::shared_ptr<ObjectStore>(const Location&, const StorageOptions&, const Runtime&)> open_store =
      OpenStore;
  std::function<std::shared_ptr<Database>(const DatabaseAddress&)> open_database = OpenDatabase;
  HttpClientFactory open_http_client = OpenHttpClient;

  std::shared_ptr<ObjectStore> Open(const Location& root, const StorageOptions& options) const {
    return open_store(root, options, *this);
  }
};

}  // namespace lakefeed
