#include "sql/sql_engine.h"

#include <arrow/array/array_base.h>
#include <arrow/c/bridge.h>

#include <filesystem>

#include "base/text.h"
#include "format/arrow_util.h"
#include "sql/duckdb_types.h"
#include "sql/plan_filters.h"
#include "sql/scan_function.h"

namespace lakefeed {
namespace {

using namespace duck;  // NOLINT(google-build-using-namespace): its names are those of a C interface

// Adopt takes the arrays that these give, whatever the user's statements have set.
constexpr const char* kArrowSettings =
    "RESET arrow_large_buffer_size; RESET arrow_lossless_conversion; RESET arrow_output_list_view; "
    "RESET arrow_output_version; RESET produce_arrow_string_view";

std::string Quoted(std::string_view text, char quote) {
  std::string quoted(1, quote);
  for (const char c : text) quoted.append(c == quote ? 2 : 1, c);
  return quoted + quote;
}

// A statement that is running, or has run.
struct Execution {
  Execution() = default;
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;
  ~Execution() { duckdb_destroy_result(&result); }

  Owned<Prepared> statement;
  Result result{};
};

Owned<duck::Database> StartDuckDb(const Runtime& runtime) {
  std::error_code ignored;
  const std::pair<const char*, std::string> settings[] = {
      {"autoinstall_known_extensions", "false"},
      {"autoload_known_extensions", "false"},
      {"allow_community_extensions", "false"},
      {"preserve_insertion_order", "false"},  // with it, a table function gets one thread
      {"threads", std::to_string(runtime.threads)},
      {"temp_directory", std::filesystem::temp_directory_path(ignored) / ("lakefeed-" + runtime.random->NextUuid())},
  };
  Owned<Config> config;
  Require(duckdb_create_config(std::out_ptr(config)) == kSuccess, "DuckDB makes a configuration");
  for (const auto& [name, value] : settings)
    Require(duckdb_set_config(config.get(), name, value.c_str()) == kSuccess, "DuckDB knows our settings");
  if (runtime.memory_bytes > 0)
    duckdb_set_config(config.get(), "memory_limit", fmt::format("{}B", runtime.memory_bytes).c_str());
  Owned<duck::Database> database;
  Owned<char> error;
  if (duckdb_open_ext(nullptr, std::out_ptr(database), config.get(), std::out_ptr(error)) != kSuccess)
    throw Error(ErrorKind::kBug, "cannot start DuckDB: {}", error ? error.get() : "");
  return database;
}

}  // namespace

class SqlEngine::Session {
 public:
  explicit Session(const Runtime& runtime) : database_(StartDuckDb(runtime)) {
    Require(duckdb_connect(database_.get(), std::out_ptr(connection_)) == kSuccess, "DuckDB takes a connection");
    scans_.Register(connection_.get(), runtime.threads);
    Execute("SET TimeZone = 'UTC'; SET Calendar = 'gregorian'");
  }

  void AddTable(const std::string& name, std::shared_ptr<const TableSnapshot> snapshot) {
    const std::string stand_in = Quoted(ScanFunction::StandInName(snapshot->schema), '"');
    scans_.inputs.push_back({std::move(snapshot)});
    Execute(fmt::format("CREATE VIEW {} AS SELECT * EXCLUDE ({}) FROM {}({})", Quoted(name, '"'), stand_in,
                        ScanFunction::kName, scans_.inputs.size() - 1));
  }

  void Run(const std::string& sql, const ResultSink& sink) {
    const std::vector<std::string> statements = Split(sql);
    for (ScanFunction::Input& input : scans_.inputs) input.filter = {};
    for (size_t i = 0; i + 1 < statements.size(); ++i) Execute(statements[i]);
    Execute(kArrowSettings);
    // In one transaction, now() is the same in the plan that gives the filters and in the one that runs.
    const bool begins = !scans_.inputs.empty() && !IsInTransaction();
    if (begins) Execute("BEGIN");
    PushFiltersDown(statements.back());
    try {
      Deliver(statements.back(), sink);
    } catch (const Error& error) {
      // A stream may report only that one thread's failure interrupted the others. An aggregate gives the cause.
      if (!std::string_view(error.what()).contains("INTERRUPT Error")) throw;
      if (begins) Execute("ROLLBACK");
      Execute(fmt::format("SELECT max(hash(COLUMNS(*))) FROM ({}\n)", statements.back()));
      throw;
    }
    if (begins && IsInTransaction()) Execute("COMMIT");
  }

 private:
  Index Parse(const std::string& sql, Owned<Extracted>& statements) const {
    return duckdb_extract_statements(connection_.get(), sql.c_str(), std::out_ptr(statements));
  }

  // A semicolon ends a statement only if the parser then sees another after it: not in a string or a comment.
  std::vector<std::string> Split(const std::string& sql) {
    Owned<Extracted> parsed;
    if (Parse(sql, parsed) == 0) {
      const char* const error = duckdb_extract_statements_error(parsed.get());
      Fail(ErrorKind::kConfig, error != nullptr ? error : "there is no statement");
    }
    std::vector<std::string> statements;
    for (size_t start = 0, end = 0; end < sql.size(); ++end) {
      end = std::min(sql.find(';', end), sql.size());
      std::string piece = sql.substr(start, end - start);
      const Index count = Parse(piece, parsed);
      if (end < sql.size() && Parse(piece + ";SELECT 1", parsed) != count + 1) {
        if (end + 1 < sql.size()) continue;
        piece += ';';
      }
      if (count > 0) statements.push_back(std::move(piece));
      start = end + 1;
    }
    Require(!statements.empty(), "SQL that parses has a statement");
    return statements;
  }

  [[noreturn]] void Fail(ErrorKind kind, std::string_view message) {
    scans_.RethrowFailure();
    if (message.starts_with("Out of Memory")) kind = ErrorKind::kUnavailable;
    if (message.starts_with("IO Error") || message.starts_with("Catalog Error") || message.starts_with("Binder Error"))
      kind = ErrorKind::kConfig;
    throw Error(kind, "the SQL failed: {}", message);
  }

  // The parser may make several statements of one, as it does of a PIVOT. All but the last of them are run.
  std::unique_ptr<Execution> Prepare(const std::string& sql) {
    Owned<Extracted> statements;
    const Index count = Parse(sql, statements);
    Require(count > 0, "our own SQL parses");
    std::unique_ptr<Execution> last;
    for (Index i = 0; i < count; ++i) {
      if (last) Start(*last, duckdb_execute_prepared);
      last = std::make_unique<Execution>();
      if (duckdb_prepare_extracted_statement(connection_.get(), statements.get(), i, std::out_ptr(last->statement)) !=
          kSuccess)
        Fail(ErrorKind::kConfig, duckdb_prepare_error(last->statement.get()));
    }
    return last;
  }

  void Start(Execution& execution, State (*execute)(Prepared*, Result*)) {
    if (execute(execution.statement.get(), &execution.result) == kSuccess) return;
    const char* const error = duckdb_result_error(&execution.result);
    Fail(ErrorKind::kData, error != nullptr ? error : "it did not run");
  }

  std::unique_ptr<Execution> Execute(const std::string& sql) {
    std::unique_ptr<Execution> execution = Prepare(sql);
    Start(*execution, duckdb_execute_prepared);
    return execution;
  }

  bool IsInTransaction() {
    const std::string first = TextOf("SELECT txid_current()::VARCHAR");
    return first == TextOf("SELECT txid_current()::VARCHAR");
  }

  std::string TextOf(const std::string& sql) {
    std::string text;
    Fetch(*Execute(sql), {.fields = {{"", {TypeKind::kString}}}},
          [&](const RowBatch& rows) { text = BytesAt(*ChildOf(rows, 0), 0); });
    return text;
  }

  void PushFiltersDown(const std::string& statement) {
    if (scans_.inputs.empty()) return;
    // It would turn a long IN list into a join.
    Execute("SET disabled_optimizers = 'in_clause'");
    const std::string plan =
        TextOf(fmt::format("SELECT json_serialize_plan({}, optimize := true)::VARCHAR", Quoted(statement, '\'')));
    Execute("RESET disabled_optimizers");
    const bool is_utc = TextOf("SELECT current_setting('TimeZone') || current_setting('Calendar')") == "UTCgregorian";
    std::vector<Schema> schemas;
    schemas.reserve(scans_.inputs.size());
    for (const ScanFunction::Input& input : scans_.inputs) schemas.push_back(input.snapshot->schema);
    std::vector<Filter> filters = FiltersInPlan(plan, schemas, is_utc);
    for (size_t i = 0; i < filters.size(); ++i) scans_.inputs[i].filter = std::move(filters[i]);
  }

  // The statement with casts to text for the types that we lack, if it needs them and is a query.
  std::unique_ptr<Execution> PrepareWithCasts(const std::string& statement) {
    std::unique_ptr<Execution> execution = Prepare(statement);
    Prepared* const prepared = execution->statement.get();
    std::vector<std::string> selected;
    bool needs_casts = false;
    for (Index i = 0; i < duckdb_prepared_statement_column_count(prepared); ++i) {
      const bool is_known =
          FromDuckDb(Owned<LogicalType>(duckdb_prepared_statement_column_logical_type(prepared, i)).get()).has_value();
      const Owned<char> name(const_cast<char*>(duckdb_prepared_statement_column_name(prepared, i)));
      selected.push_back(
          fmt::format("#{}{} AS {}", i + 1, is_known ? "" : "::VARCHAR", Quoted(name ? name.get() : "_", '"')));
      needs_casts |= !is_known;
    }
    const std::string with_casts = fmt::format("SELECT {} FROM ({}\n)", Join(selected, ", "), statement);
    Owned<Extracted> parsed;
    return needs_casts && Parse(with_casts, parsed) > 0 ? Prepare(with_casts) : std::move(execution);
  }

  void Deliver(const std::string& statement, const ResultSink& sink) {
    const std::unique_ptr<Execution> execution = PrepareWithCasts(statement);
    Start(*execution, duckdb_execute_prepared_streaming);
    Schema schema;
    for (Index i = 0; i < duckdb_column_count(&execution->result); ++i) {
      const char* const name = duckdb_column_name(&execution->result, i);
      const auto type = FromDuckDb(Owned<LogicalType>(duckdb_column_logical_type(&execution->result, i)).get());
      if (!type)
        throw Error(ErrorKind::kConfig, "the result's column '{}' has a type that lakefeed lacks; cast it to VARCHAR",
                    name);
      schema.Add({name, *type});
    }
    Fetch(*execution, schema, sink(schema));
  }

  void Fetch(Execution& execution, const Schema& schema, const BatchConsumer& consume) {
    Owned<ArrowOptions> options;
    duckdb_connection_get_arrow_options(connection_.get(), std::out_ptr(options));
    std::vector<Owned<LogicalType>> owners;
    std::vector<LogicalType*> types;
    std::vector<const char*> names;
    for (Index i = 0; i < schema.fields.size(); ++i) {
      types.push_back(owners.emplace_back(duckdb_column_logical_type(&execution.result, i)).get());
      names.push_back(schema.fields[i].name.c_str());
    }
    ArrowSchema exported_schema{};
    CheckConversion(duckdb_to_arrow_schema(options.get(), types.data(), names.data(), types.size(), &exported_schema));
    const auto type = Check(arrow::ImportType(&exported_schema));
    while (const Owned<Chunk> chunk{duckdb_fetch_chunk(execution.result)}) {
      ArrowArray exported{};
      CheckConversion(duckdb_data_chunk_to_arrow(options.get(), chunk.get(), &exported));
      consume(Adopt(Check(arrow::ImportArray(&exported, type))->data(), schema));
    }
    if (const char* const error = duckdb_result_error(&execution.result)) Fail(ErrorKind::kData, error);
    scans_.RethrowFailure();
  }

  ScanFunction scans_;
  Owned<duck::Database> database_;
  Owned<Connection> connection_;
};

SqlEngine::SqlEngine(const Runtime& runtime) : session_(std::make_unique<Session>(runtime)) {}

SqlEngine::~SqlEngine() = default;

void SqlEngine::AddTable(const std::string& name, std::shared_ptr<const TableSnapshot> snapshot) {
  session_->AddTable(name, std::move(snapshot));
}

void SqlEngine::Run(const std::string& sql, const ResultSink& sink) { session_->Run(sql, sink); }

}  // namespace lakefeed
