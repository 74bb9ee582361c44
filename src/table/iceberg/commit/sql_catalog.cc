// The tables of Java's JdbcCatalog and PyIceberg's SqlCatalog: a commit swaps a row's metadata_location.

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "storage/database.h"
#include "storage/retries.h"
#include "table/iceberg/commit/catalog.h"

namespace lakefeed::iceberg {
namespace {

constexpr const char* kDefinitions[] = {
    R"(CREATE TABLE IF NOT EXISTS iceberg_tables (
         catalog_name VARCHAR(255) NOT NULL, table_namespace VARCHAR(255) NOT NULL, table_name VARCHAR(255) NOT NULL,
         metadata_location VARCHAR(1000), previous_metadata_location VARCHAR(1000), iceberg_type VARCHAR(5),
         PRIMARY KEY (catalog_name, table_namespace, table_name)))",
    R"(CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (
         catalog_name VARCHAR(255) NOT NULL, namespace VARCHAR(255) NOT NULL, property_key VARCHAR(255) NOT NULL,
         property_value VARCHAR(1000), PRIMARY KEY (catalog_name, namespace, property_key)))",
};

class SqlCatalog final : public Catalog {
 public:
  SqlCatalog(const TableAddress& address, FileAccess& access, const Runtime& runtime)
      : address_(address),
        namespace_(address.table.substr(0, address.table.rfind('.'))),
        name_(address.table.substr(namespace_.size() + 1)),
        catalog_name_(address.catalog.name),
        access_(access),
        runtime_(runtime),
        database_(Connect()) {}

  void Refresh() override {
    for (std::string file = ReadPointer(); file != current_.file();) {
      try {
        current_ = file.empty() ? Metadata() : DecodeMetadata(access_.Read(file), file, access_);
      } catch (const Error&) {
        // Other writers may have moved on, and trimmed it away.
        if (std::exchange(file, ReadPointer()) == file) throw;
      }
    }
    if (!current_.exists() && address_.path.empty()) namespace_location_ = ReadNamespaceLocation();
  }

  std::string PlannedLocation() const override {
    if (!address_.path.empty()) return address_.path.ToString();
    if (!namespace_location_.empty()) return access_.Locate(namespace_location_).Child(name_).ToString();
    const CatalogConfig& catalog = address_.catalog;
    if (catalog.warehouse.empty()) {
      throw Error(ErrorKind::kConfig,
                  "the catalog has no table {}; to create it, give the catalog's `warehouse` or the table's `path`",
                  address_.table);
    }
    const bool is_plain_file = catalog.warehouse.starts_with("file:/") && !catalog.warehouse.starts_with("file://");
    return Location::Parse(catalog.warehouse.substr(is_plain_file ? 5 : 0), catalog.base_folder)
        .Child(PercentEncode(namespace_, "-_."))
        .Child(PercentEncode(name_, "-_"))
        .ToString();
  }

  bool MayHold(const std::string& file) override {
    const std::string ending = fmt::format("%/{}", BaseName(file));
    return !Persist(
                "SELECT 1 FROM iceberg_tables WHERE metadata_location LIKE $1 OR previous_metadata_location LIKE $1",
                {ending})
                .rows.empty();
  }

  CommitReply Commit(const Metadata& base, const Json& updates) override {
    const bool is_new = base.file().empty();
    const bool has_type_column = is_new && Prepare();
    const std::string_view last = BaseName(base.file());
    const std::string file = fmt::format("{}/{:05}-{}{}.metadata.json", base.MetadataFolder(),
                                         ParseInteger(last.substr(0, last.find('-'))).value_or(-1) + 1,
                                         runtime_.random->NextUuid(), base.wants_gzip() ? ".gz" : "");
    Metadata next = base.Updated(updates, file, runtime_.clock->NowMs());
    access_.Write(file, next.Encode());
    spent_.append_range(Without(base.EarlierFiles(), base.deletes_old_metadata() ? next : base));
    Database::Result result;
    try {
      result = is_new ? Insert(file, has_type_column) : Swap(base.file(), file);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kUnavailable) throw;
      Warn("{}; finding out whether the commit landed", error.what());
      return CommitReply::kUnknown;
    }
    if (result.changed_rows == 0) {
      spent_.push_back(file);
      return CommitReply::kRejected;
    }
    current_ = std::move(next);
    return CommitReply::kLanded;
  }

  void RemoveOldMetadata() override {
    for (const std::string& file : Without(std::exchange(spent_, {}), current_)) access_.Delete(file);
  }

  void Repoint(const std::string& file) override {
    try {
      current_.exists() ? Swap(current_.file(), file) : Insert(file, Prepare());
      Release();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kUnavailable) throw;
      Warn("{}; finding out whether the catalog has changed", error.what());
      Release();
    }
    Refresh();
  }

  // The row stays locked until the transaction ends, as it does when this process dies.
  void Hold() override {
    if (std::exchange(is_held_, true)) return;
    database_->Run("BEGIN", {});
    database_->Run(
        "UPDATE iceberg_tables SET metadata_location = metadata_location "
        "WHERE catalog_name = $1 AND table_namespace = $2 AND table_name = $3",
        {CatalogName(), namespace_, name_});
  }

  void Release() override {
    if (!std::exchange(is_held_, false)) return;
    try {
      database_->Run("COMMIT", {});
    } catch (const Error&) {
      // A new connection shows only what was committed, and holds no lock.
      database_ = Connect();
    }
  }

 private:
  std::shared_ptr<Database> Connect() const {
    return runtime_.open_database({address_.catalog.uri, address_.catalog.base_folder, address_.catalog.timeout_ms});
  }

  // Those of the files that the metadata neither is nor lists.
  static std::vector<std::string> Without(std::vector<std::string> files, const Metadata& metadata) {
    const std::vector<std::string> listed = metadata.EarlierFiles();
    std::erase_if(
        files, [&](const std::string& file) { return file == metadata.file() || std::ranges::contains(listed, file); });
    return files;
  }

  // For statements that may run twice.
  Database::Result Persist(const std::string& statement, const std::vector<std::string>& parameters = {}) {
    for (Retries retries(runtime_);;) {
      try {
        return database_->Run(statement, parameters);
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::kUnavailable || !retries.Wait()) throw;
      }
    }
  }

  // Without a configured name, the catalog is the one that has the table, or else "default".
  std::string ReadPointer() {
    auto rows =
        Persist("SELECT * FROM iceberg_tables WHERE table_namespace = $1 AND table_name = $2", {namespace_, name_})
            .rows;
    if (catalog_name_.empty() && rows.size() == 1) catalog_name_ = rows[0]["catalog_name"];
    for (auto& row : rows) {
      if (row["catalog_name"] != CatalogName()) continue;
      if (row["iceberg_type"] == "VIEW")
        throw Error(ErrorKind::kConfig, "{} is a view, and not a table", address_.table);
      return row["metadata_location"];
    }
    if (catalog_name_.empty() && !rows.empty())
      throw Error(ErrorKind::kConfig, "several catalogs in the database have a table {}; give the catalog's `name`",
                  address_.table);
    return "";
  }

  std::string ReadNamespaceLocation() {
    auto rows = Persist(
                    "SELECT property_value FROM iceberg_namespace_properties WHERE catalog_name = $1 AND "
                    "namespace = $2 AND property_key = 'location'",
                    {CatalogName(), namespace_})
                    .rows;
    return rows.empty() ? "" : rows[0]["property_value"];
  }

  std::string CatalogName() const { return catalog_name_.empty() ? "default" : catalog_name_; }

  // Makes the catalog's tables and the namespace. Says whether it has the newer layout, with iceberg_type.
  bool Prepare() {
    const auto probe = [&] { return Persist("SELECT * FROM iceberg_tables WHERE 1 = 0"); };
    const auto list_namespace = [&] {
      return Persist("SELECT 1 FROM iceberg_namespace_properties WHERE catalog_name = $1 AND namespace = $2",
                     {CatalogName(), namespace_});
    };
    // A user who may not create tables is refused even where they exist.
    if (probe().lacks_table) Persist(kDefinitions[0]);
    if (list_namespace().lacks_table) Persist(kDefinitions[1]);
    if (list_namespace().rows.empty()) {
      Persist(
          "INSERT INTO iceberg_namespace_properties (catalog_name, namespace, property_key, property_value) "
          "VALUES ($1, $2, 'exists', 'true') ON CONFLICT DO NOTHING",
          {CatalogName(), namespace_});
    }
    return std::ranges::contains(probe().columns, "iceberg_type");
  }

  Database::Result Insert(const std::string& file, bool has_type_column) {
    return database_->Run(fmt::format("INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, "
                                      "metadata_location{}) VALUES ($1, $2, $3, $4{}) ON CONFLICT DO NOTHING",
                                      has_type_column ? ", iceberg_type" : "", has_type_column ? ", 'TABLE'" : ""),
                          {CatalogName(), namespace_, name_, file});
  }

  Database::Result Swap(const std::string& expected, const std::string& file) {
    return database_->Run(
        "UPDATE iceberg_tables SET metadata_location = $4, previous_metadata_location = metadata_location "
        "WHERE catalog_name = $1 AND table_namespace = $2 AND table_name = $3 AND metadata_location = $5",
        {CatalogName(), namespace_, name_, file, expected});
  }

  TableAddress address_;
  std::string namespace_;
  std::string name_;
  std::string catalog_name_;
  FileAccess& access_;
  const Runtime& runtime_;
  std::shared_ptr<Database> database_;
  std::string namespace_location_;
  bool is_held_ = false;
  std::vector<std::string> spent_;  // files to delete, unless the table turns out to list them
};

}  // namespace

std::unique_ptr<Catalog> OpenSqlCatalog(const TableAddress& address, FileAccess& access, const Runtime& runtime) {
  return std::make_unique<SqlCatalog>(address, access, runtime);
}

}  // namespace lakefeed::iceberg
