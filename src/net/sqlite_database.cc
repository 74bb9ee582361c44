#include <sqlite3.h>

#include <filesystem>

#include "base/error.h"
#include "base/temporary_file.h"
#include "net/database.h"

namespace lakefeed {
namespace {

class Sqlite final : public Database {
 public:
  Sqlite(std::string path, int64_t timeout_ms) : path_(std::move(path)), timeout_ms_(timeout_ms) {}

  Result Run(const std::string& statement, const std::vector<std::string>& parameters) override {
    if (!connection_ && !Connect(statement.starts_with("CREATE"))) return {.lacks_table = true};
    sqlite3_stmt* prepared = nullptr;
    const int code = sqlite3_prepare_v2(connection_.get(), statement.c_str(), -1, &prepared, nullptr);
    const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(prepared, sqlite3_finalize);
    // SQLite has no error code for a missing table.
    if (code == SQLITE_ERROR && std::string_view(sqlite3_errmsg(connection_.get())).starts_with("no such table"))
      return {.lacks_table = true};
    if (code != SQLITE_OK) Fail(code, connection_.get());
    for (size_t i = 0; i < parameters.size(); ++i) {
      sqlite3_bind_text(prepared, sqlite3_bind_parameter_index(prepared, fmt::format("${}", i + 1).c_str()),
                        parameters[i].data(), static_cast<int>(parameters[i].size()), nullptr);
    }
    Result result;
    for (int i = 0; i < sqlite3_column_count(prepared); ++i)
      result.columns.emplace_back(sqlite3_column_name(prepared, i));
    for (int step = sqlite3_step(prepared); step != SQLITE_DONE; step = sqlite3_step(prepared)) {
      if (step != SQLITE_ROW) Fail(step, connection_.get());
      auto& row = result.rows.emplace_back();
      for (int i = 0; i < std::ssize(result.columns); ++i) {
        const auto* const text = reinterpret_cast<const char*>(sqlite3_column_text(prepared, i));
        row[result.columns[i]] = text == nullptr ? "" : text;
      }
    }
    result.changed_rows = sqlite3_changes64(connection_.get());
    return result;
  }

 private:
  bool Connect(bool create) {
    std::error_code unknown;
    if (create) std::filesystem::create_directories(std::filesystem::path(path_).parent_path(), unknown);
    if (!create && !std::filesystem::exists(path_, unknown) && !unknown) return false;
    sqlite3* opened = nullptr;
    const int code = sqlite3_open_v2(path_.c_str(), &opened, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, nullptr);
    Connection connection(opened, sqlite3_close);
    if (code != SQLITE_OK) Fail(code, opened);
    sqlite3_busy_timeout(opened, static_cast<int>(timeout_ms_));
    // Deleting the journal is the commit, so that must be synced too.
    if (const int set = sqlite3_exec(opened, "PRAGMA synchronous = EXTRA", nullptr, nullptr, nullptr); set != SQLITE_OK)
      Fail(set, opened);
    connection_ = std::move(connection);
    return true;
  }

  [[noreturn]] void Fail(int code, sqlite3* connection) const {
    const bool is_short =
        code == SQLITE_CANTOPEN && TellsOfShortage(std::generic_category().message(sqlite3_system_errno(connection)));
    const bool passes =
        is_short || code == SQLITE_BUSY || code == SQLITE_LOCKED || code == SQLITE_IOERR || code == SQLITE_FULL;
    throw Error(passes ? ErrorKind::kUnavailable : ErrorKind::kConfig, "cannot use the SQLite catalog {}: {}", path_,
                sqlite3_errmsg(connection));
  }

  using Connection = std::unique_ptr<sqlite3, int (*)(sqlite3*)>;

  std::string path_;
  int64_t timeout_ms_;
  Connection connection_{nullptr, sqlite3_close};
};

}  // namespace

std::unique_ptr<Database> OpenSqlite(std::string path, int64_t timeout_ms) {
  return std::make_unique<Sqlite>(std::move(path), timeout_ms);
}

}  // namespace lakefeed
