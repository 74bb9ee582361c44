#include "net/database.h"

#include "base/error.h"
#include "base/location.h"

namespace lakefeed {

std::shared_ptr<Database> OpenDatabase(const DatabaseAddress& address) {
  std::string_view uri = address.uri;
  const bool is_jdbc = uri.starts_with("jdbc:");
  if (is_jdbc) uri.remove_prefix(5);
  const std::string_view dialect = uri.substr(0, uri.find_first_of("+:"));
  std::string_view rest = uri.substr(uri.find(':') + 1);
  if ((dialect == "postgresql" || dialect == "postgres") && rest.starts_with("//"))
    return OpenPostgres(fmt::format("postgresql:{}", rest), address.timeout_ms);
  if (dialect != "sqlite" || !uri.contains(':')) {
    throw Error(ErrorKind::kConfig,
                "a SQL catalog's uri is like sqlite:///catalog.db or postgresql://user@host/database");
  }
  if (is_jdbc && rest.starts_with("file:")) rest.remove_prefix(5);
  if (!is_jdbc && rest.starts_with("//")) rest.remove_prefix(rest.starts_with("///") ? 3 : 2);
  rest = rest.substr(0, rest.find('?'));
  if (rest.empty() || rest == ":memory:")
    throw Error(ErrorKind::kConfig, "a SQLite catalog needs a file, as in sqlite:///catalog.db");
  return OpenSqlite(Location::Parse(rest, address.base_folder).ToString(), address.timeout_ms);
}

}  // namespace lakefeed
