#include "target/table/adoption.h"

#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "format/convert.h"
#include "table/history.h"
#include "target/layout_fit.h"

namespace lakefeed {
namespace {

bool HasSameIds(const Type& file, const Type& table) {
  for (size_t i = 0; i < file.fields.size(); ++i) {
    const auto match = file.kind == TypeKind::kStruct ? table.Named(file.fields[i].name, i) : std::optional(i);
    if (!match || *match >= table.fields.size()) return false;
    const Field& ours = table.fields[*match];
    if ((file.kind == TypeKind::kStruct && file.fields[i].id != ours.id) || !HasSameIds(file.fields[i].type, ours.type))
      return false;
  }
  return true;
}

std::optional<Scalar> ValueInFolders(const std::string& key, const Field& column) {
  for (const std::string_view folder : SplitText(key, '/')) {
    if (!folder.starts_with(column.name + "=") || folder.data() == BaseName(key).data()) continue;
    const std::string_view text = folder.substr(column.name.size() + 1);
    return text == kNullPartition ? std::optional(Scalar()) : ParseScalar(PercentDecode(text), column.type);
  }
  return std::nullopt;
}

// A file's rows as the table's readers will see them.
struct TableView {
  TableView(const WriteLayout& layout, const FieldNaming& by_ids, const std::string& key, const OpenObject& file)
      : columns(VisibleColumns(layout)),
        naming(layout.file_schema.fields.front().id >= 0 ? by_ids : FieldNaming::ByName(columns)),
        reader(file, columns, naming, constants) {
    for (const size_t column : layout.partition_columns) {
      if (std::ranges::contains(layout.derived, column, &DerivedColumn::column) || reader.Holds(column)) continue;
      const Field& field = columns.fields[column];
      const auto value =
          std::ranges::contains(layout.stored_columns, column) ? std::nullopt : ValueInFolders(key, field);
      if (!value) throw DamagedFile("it lacks the partition column '{}'", field.name);
      constants[field.id] = *value;
    }
  }

  Schema columns;
  FieldNaming naming;
  FileConstants constants;
  DataFileReader reader;
};

// Throws DamagedFile unless all rows are in the one partition.
void TrackPartition(const RowBatch& rows, const WriteLayout& layout, std::vector<Scalar>& partition) {
  for (size_t i = 0; i < layout.partition_columns.size(); ++i) {
    const Field& field = layout.schema.fields[layout.partition_columns[i]];
    const Array values = ChildOf(rows, layout.partition_columns[i]);
    for (int64_t row = 0; row < LengthOf(rows); ++row) {
      const Scalar value = ScalarAt(values, field.type, row);
      if (partition.size() == i) partition.push_back(value);
      if (value != partition[i]) throw DamagedFile("its rows lie in several partitions of '{}'", field.name);
    }
  }
}

}  // namespace

Adoption::Adoption(const TargetConfig& config, const Runtime& runtime)
    : config_(config), table_(OpenTable(config, runtime)), is_new_(table_->version() < 0) {
  if (table_->writer().creator() != nullptr)
    throw Error(ErrorKind::kConfig, "the catalog has no table {}; name the one that the job wrote", config.Describe());
  // Where files go does not depend on the columns.
  Schema columns;
  TableSettings settings = config.settings;
  if (is_new_) {
    columns.Add({"any", {TypeKind::kInt64}});
    settings.partition_by.clear();
  }
  auto append = table_->writer().PlanAppend(columns, settings);
  const WriteLayout& layout = append->layout();
  const bool renames = !layout.file_schema.fields.empty() &&
                       layout.file_schema.fields[0].id != layout.schema.fields[layout.stored_columns[0]].id;
  if (layout.file_schema.fields.size() != layout.stored_columns.size() || renames) {
    throw Error(ErrorKind::kConfig,
                "{} cannot take another program's files as they are, since its own have other columns; the target "
                "must be the table that the job wrote",
                config.Describe());
  }
  store_ = table_->access().StoreAt(append->store().root());
  naming_ =
      std::make_shared<FieldNaming>(is_new_ ? FieldNaming{.uses_file_ids = true} : table_->reader().Read("")->naming);
  if (!is_new_) append_ = std::move(append);
}

KnownFiles Adoption::KnownSince(int64_t time_ms) {
  table_->Refresh();
  if (version() < 0) return {};
  const Receipts receipts = table_->reader().History()->ReceiptsSince(time_ms);
  const Location root = store_->root().Resolved();
  const auto key_of = [&](const std::string& path) {
    const Location place = table_->access().Locate(path);
    if (store_->root().Contains(place)) return store_->root().RelativePath(place);
    return root.Contains(place.Resolved()) ? root.RelativePath(place.Resolved()) : place.ToString();
  };
  KnownFiles known{.is_whole = receipts.is_whole};
  for (const std::string& path : receipts.named) known.named.insert(key_of(path));
  for (const auto& [path, appended_ms] : receipts.appended) known.appended_ms.emplace(key_of(path), appended_ms);
  return known;
}

void Adoption::Plan(const OpenObject& first) {
  if (append_) return;
  new_columns_ = config_.columns ? *config_.columns : ParquetReader(first.reader, first.bytes).schema();
  if (new_columns_.fields.empty()) throw DamagedFile("it has no columns");
  append_ = table_->writer().PlanAppend(ColumnsOf(new_columns_, StoredAmong(new_columns_, config_)), config_.settings);
}

void Adoption::Reading(const std::string& key, const std::function<void()>& work) const {
  try {
    work();
  } catch (const DamagedFile& damage) {
    throw Error(
        ErrorKind::kData,
        "cannot add {} to the table: {}. The target needs the format, columns and partitions that the job wrote",
        store_->Describe(key), damage.what());
  }
}

void Adoption::Check(const std::string& key, const OpenObject& file) {
  Reading(key, [&] {
    Plan(file);
    const WriteLayout& layout = append_->layout();
    TableView view(layout, *naming_, key, file);
    const Schema& stored = view.reader.parquet().schema();
    if (stored.fields.empty()) throw DamagedFile("it has none of the table's columns");
    if (is_new_ && view.naming.uses_file_ids && !HasSameIds(stored, layout.file_schema))
      throw DamagedFile("its field ids are not those that a new table gets");
  });
}

PendingFile Adoption::Describe(const std::string& key, const OpenObject& file) {
  Check(key, file);
  const WriteLayout& layout = append_->layout();
  // Encoding the rows to nowhere gives the statistics that our own files have.
  ParquetWriter counter(layout.file_schema, {PageCodec::Kind::kNone}, [](std::string_view) {}, layout.decimals);
  std::vector<Scalar> partition;
  Reading(key, [&] {
    TableView view(layout, *naming_, key, file);
    const LayoutFit fit(WithIncomingNames(view.columns),
                        std::views::iota(size_t{0}, view.columns.fields.size()) | std::ranges::to<std::vector>(),
                        layout);
    for (int group = 0; group < view.reader.parquet().row_groups(); ++group) {
      for (const BatchStream next = view.reader.Stream(group); const RowBatch read = next();) {
        const RowBatch rows = fit.Apply(read);
        TrackPartition(rows, layout, partition);
        counter.Append(ColumnsOf(rows, layout.stored_columns), 0, LengthOf(rows));
      }
    }
  });
  if (counter.rows() == 0) return {.key = key, .bytes = file.bytes};
  return append_->Describe(key, file.bytes, partition, counter.Finish());
}

}  // namespace lakefeed
