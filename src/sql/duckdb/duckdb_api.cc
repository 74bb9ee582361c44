#include "sql/duckdb/duckdb_api.h"

#include <dlfcn.h>

#include "base/error.h"

namespace lakefeed::duck {

void* AddressOf(const char* function) {
  static void* const kLibrary = dlopen("libduckdb.so", RTLD_LAZY);
  void* const address = kLibrary == nullptr ? nullptr : dlsym(kLibrary, function);
  if (address != nullptr) return address;
  const char* const cause = dlerror();
  throw Error(ErrorKind::kConfig, "cannot load DuckDB ({}); install lakefeed again",
              cause == nullptr ? function : cause);
}

}  // namespace lakefeed::duck
