#include "pipeline/sql_tables.h"

#include <algorithm>

#include "base/text.h"
#include "source/file_reader.h"
#include "source/file_source.h"
#include "source/table_changes.h"

namespace lakefeed {
namespace {

// No table gives ids as high.
constexpr int kFirstUnwrittenId = 2'000'000'100;

// What a source would offer beside its stored columns.
Relation StandIn(const Input& input, Schema schema, bool has_changes) {
  const size_t usual = schema.fields.size();
  const bool is_files = input.stored != nullptr && IsFileCursor(input.stored->cursor);
  const auto offer = [&](std::string_view name, TypeKind kind) {
    if (!schema.Named(name)) schema.fields.push_back({std::string(name), {kind}});
  };
  if (is_files) schema = WithFileColumns(std::move(schema), *input.config);
  if (is_files) offer(kRescuedColumn, TypeKind::kString);
  if (!is_files && has_changes) {
    offer(kChangeTypeColumn, TypeKind::kString);
    offer(kCommitVersionColumn, TypeKind::kInt64);
  }
  Relation relation = EmptyRelation(schema);
  for (size_t i = usual; i < schema.fields.size(); ++i) relation.hidden.push_back(schema.fields[i].name);
  if (!has_changes && input.config->table.changes == Changes::kEmit)
    std::erase_if(relation.schema.fields, [](const Field& column) { return column.name == kChangeTypeColumn; });
  return relation;
}

}  // namespace

void SqlTables::Add(const SqlName& name, Relation relation) {
  std::erase_if(relation.hidden, [&](const std::string& column) {
    if (!script_.Names(FoldCase(column))) return false;
    not_in_stars_[{name.schema, FoldCase(name.table)}].push_back(column);
    return true;
  });
  engine_.AddTable(name, std::move(relation));
}

void SqlTables::AddSource(const Input& input, const Relation& new_rows) {
  const std::string& name = input.config->name;
  if (!input.config->use.is_lookup) Add({"", name}, new_rows);
  new_rows_.insert({"", FoldCase(name)});
  if (script_.Reads({"previous", FoldCase(name)})) Add({"previous", name}, input.batch->RowsBefore());
  if (!script_.Reads({"snapshot", FoldCase(name)})) return;
  auto whole = input.batch->RowsAfter();
  Add({"snapshot", name}, whole ? std::move(*whole) : BothOf(input.batch->RowsBefore(), new_rows));
}

void SqlTables::AddFailedSource(const Input& input, const Inputs& all) {
  Schema schema = input.stored == nullptr ? Schema() : input.stored->schema;
  // One that was never read is taken to be like the others, if they are united. In a join, a guess would add columns.
  const auto other = std::ranges::find_if(all, [](const Input& each) { return each.batch != nullptr; });
  if (schema.fields.empty() && other != all.end() && !script_.Names("join")) {
    schema = other->batch->schema();
    const std::vector<std::string> hidden = other->batch->hidden();
    std::erase_if(schema.fields, [&](const Field& column) { return std::ranges::contains(hidden, column.name); });
  }
  if (schema.fields.empty()) return;
  Add({"", input.config->name}, StandIn(input, schema, true));
  for (const char* prefix : {"previous", "snapshot"}) {
    if (script_.Reads({prefix, FoldCase(input.config->name)}))
      Add({prefix, input.config->name}, StandIn(input, schema, false));
  }
}

void SqlTables::AddTarget(Target& target, const TargetConfig& config, bool is_emptied) {
  const SqlName name{"previous", "target"};
  if (!script_.Reads(name)) return;
  const auto stored = target.Read();
  if (!stored && !config.columns) {
    throw Error(ErrorKind::kConfig,
                "the SQL reads previous.target, and {} does not exist yet; declare the target's `columns`",
                config.Describe());
  }
  if (!stored) return Add(name, EmptyRelation(config.columns.value_or(Schema())));
  const auto table = std::make_shared<TableSnapshot>(*stored);
  const Schema declared = config.columns.value_or(Schema());
  for (int id = kFirstUnwrittenId; Field column : declared.fields) {
    column.id = id++;
    if (!table->schema.Named(column.name)) table->schema.fields.push_back(std::move(column));
  }
  if (is_emptied) table->plan_files = [](const Filter&) { return std::vector<DataFile>(); };
  table->rows_estimate = EstimateRows(table->plan_files({}));
  Add(name, RelationOf(table, true));
}

}  // namespace lakefeed
