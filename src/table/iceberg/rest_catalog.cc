#include "base/log.h"
#include "base/text.h"
#include "table/iceberg/catalog.h"
#include "table/iceberg/rest_session.h"
#include "table/iceberg/vended_credentials.h"

namespace lakefeed::iceberg {
namespace {

// The server cannot be asked to test a property, so a marker is guarded by the branch, which it always moves.
Json Requirements(const Metadata& base) {
  const Json& json = base.json();
  return {{{"type", "assert-table-uuid"}, {"uuid", json.at("table-uuid")}},
          {{"type", "assert-ref-snapshot-id"},
           {"ref", "main"},
           {"snapshot-id", base.Head() == nullptr ? Json() : Json(IdOf(*base.Head()))}},
          {{"type", "assert-current-schema-id"}, {"current-schema-id", json.at("current-schema-id")}},
          {{"type", "assert-last-assigned-field-id"}, {"last-assigned-field-id", json.at("last-column-id")}},
          {{"type", "assert-default-spec-id"}, {"default-spec-id", base.default_spec_id()}}};
}

// What a server may hold against a commit without calling it a conflict.
Json CountersOf(const Metadata& metadata) { return {metadata.last_sequence(), Member(metadata.json(), "next-row-id")}; }

class RestCatalog final : public Catalog {
 public:
  RestCatalog(const TableAddress& address, FileAccess& access, const Runtime& runtime)
      : address_(address),
        namespace_(address.table.substr(0, address.table.rfind('.'))),
        name_(address.table.substr(namespace_.size() + 1)),
        session_(std::make_shared<RestSession>(address, runtime)),
        tables_path_(fmt::format("namespaces/{}/tables", session_->EncodeNamespace(namespace_))),
        table_path_(fmt::format("{}/{}", tables_path_, PercentEncode(name_, "-._~"))) {
    // A snapshot may go on reading after the catalog is gone.
    const auto reload = [session = session_, path = table_path_] {
      const HttpResponse response = session->Persist({.path = path}, "load the table");
      if (response.status != 200) session->Fail("load the table", response);
      return Json::parse(response.body, nullptr, false);
    };
    credentials_ = std::make_shared<VendedCredentials>(reload, runtime);
    credentials_->Note({}, session_->settings());
    access.SetOptionsHook([credentials = credentials_](const Location& place, StorageOptions& options) {
      return credentials->ApplyTo(place, options);
    });
  }

  void Refresh() override {
    const std::string action = "load the table " + address_.table;
    HttpResponse response = session_->Persist({.path = table_path_, .etag = etag_}, action);
    // A server says 404 too when a commit has just trimmed away the metadata file that it was reading.
    if (response.status == 404 && current_.exists()) response = session_->Persist({.path = table_path_}, action);
    if (response.status == 304 && current_.exists()) return;
    etag_.clear();
    if (response.status == 404) {
      // A gateway says the same while the catalog behind it is away.
      if (current_.exists() && !Member(Json::parse(response.body, nullptr, false), "error").is_object())
        throw Error(ErrorKind::kUnavailable, "something other than the catalog answers at {}; try again later",
                    address_.catalog.uri);
      current_ = {};
      return;
    }
    if (response.status != 200) session_->Fail(action, response);
    Adopt(response, true);
    etag_ = std::move(response.etag);
  }

  std::string PlannedLocation() const override { return address_.path.empty() ? "" : address_.path.ToString(); }
  bool creates_empty_tables() const override { return true; }

  void Create(const Metadata& draft) override {
    Json body = {{"name", name_},
                 {"schema", draft.CurrentSchema()},
                 {"partition-spec", draft.SpecWithId(draft.default_spec_id())},
                 {"properties", draft.json().at("properties")},
                 {"stage-create", false}};
    body["properties"]["format-version"] = std::to_string(draft.format_version());
    if (!address_.path.empty()) body["location"] = draft.location();
    CreateNamespace(namespace_);
    const std::string action = "create the table " + address_.table;
    const HttpResponse response = session_->Persist({.path = tables_path_, .body = std::move(body)}, action);
    Refresh();
    if (!current_.exists()) session_->Fail(action, response);
  }

  CommitReply Commit(const Metadata& base, const Json& updates) override {
    Json levels = SplitText(namespace_, '.');
    const HttpResponse response = session_->Send({.path = table_path_,
                                                  .body = {{"identifier", {{"namespace", levels}, {"name", name_}}},
                                                           {"requirements", Requirements(base)},
                                                           {"updates", updates}},
                                                  .is_for_table = true});
    if (response.status == 200 && Member(Json::parse(response.body, nullptr, false), "metadata").is_object()) {
      etag_.clear();
      Adopt(response, false);
      return CommitReply::kLanded;
    }
    if (response.status == 409 || response.status == 404) return CommitReply::kRejected;
    if (RestSession::IsSilence(response) || response.status / 100 == 2) {
      Warn("the catalog gave no clear answer to a commit: {}; finding out whether it landed",
           session_->Describe(response));
      return CommitReply::kUnknown;
    }
    const Json counters = CountersOf(base);
    Refresh();
    if (CountersOf(current_) == counters) session_->Fail("commit to " + address_.table, response);
    return CommitReply::kRejected;
  }

 private:
  void Adopt(const HttpResponse& response, bool has_settings) {
    try {
      Json answer = Json::parse(response.body);
      current_ = Metadata(std::move(answer.at("metadata")), MemberOr(answer, "metadata-location", address_.table));
      if (!has_settings) return;
      session_->SetTableToken(MemberOr<std::string>(Member(answer, "config"), "token", ""));
      credentials_->Note(answer, session_->settings());
    } catch (const Json::exception&) {
      // The parser's message could quote credentials.
      throw Error(ErrorKind::kUnavailable, "the catalog's answer about {} is not a table's metadata; check its `uri`",
                  address_.table);
    }
  }

  void CreateNamespace(const std::string& dotted) {
    const std::string action = "create the namespace " + dotted;
    if (session_->Persist({.path = "namespaces/" + session_->EncodeNamespace(dotted)}, action).status != 404) return;
    if (dotted.contains('.')) CreateNamespace(dotted.substr(0, dotted.rfind('.')));
    const HttpResponse response = session_->Persist(
        {.path = "namespaces", .body = {{"namespace", SplitText(dotted, '.')}, {"properties", Json::object()}}},
        action);
    if (response.status / 100 != 2 && response.status != 409) session_->Fail(action, response);
  }

  TableAddress address_;
  std::string namespace_;
  std::string name_;
  std::shared_ptr<RestSession> session_;
  std::string tables_path_;
  std::string table_path_;
  std::shared_ptr<VendedCredentials> credentials_;
  std::string etag_;
};

}  // namespace

std::unique_ptr<Catalog> OpenRestCatalog(const TableAddress& address, FileAccess& access, const Runtime& runtime) {
  return std::make_unique<RestCatalog>(address, access, runtime);
}

}  // namespace lakefeed::iceberg
