#include "table/relation.h"

#include <algorithm>
#include <atomic>

#include "table/arrival.h"
#include "table/read/scan.h"

namespace lakefeed {
namespace {

// A small table gets one worker, so that its rows come in the order of its files.
constexpr int64_t kBytesPerWorker = kMiB;
constexpr int64_t kPartOverheadBytes = 16 * kKiB;

struct SharedScan {
  TableScan table;
  std::atomic<size_t> next_part = 0;
};

RelationScan Share(const std::shared_ptr<SharedScan>& scan) {
  const auto parts = static_cast<int64_t>(scan->table.parts());
  const auto new_worker = [scan]() -> BatchStream {
    return [scan, stream = BatchStream()]() mutable -> RowBatch {
      for (;;) {
        if (RowBatch rows = stream ? stream() : nullptr) return rows;
        stream = nullptr;
        const size_t part = scan->next_part++;
        if (part >= scan->table.parts()) return nullptr;
        stream = scan->table.Read(part);
      }
    };
  };
  return {std::min(parts, (scan->table.bytes() + parts * kPartOverheadBytes) / kBytesPerWorker), new_worker};
}

}  // namespace

Relation RelationOf(std::shared_ptr<const TableSnapshot> snapshot, bool hides_own_columns) {
  Relation relation{.schema = snapshot->schema, .rows_estimate = snapshot->rows_estimate};
  for (size_t i = 0; hides_own_columns && i < snapshot->own_columns; ++i)
    relation.hidden.push_back(snapshot->schema.fields[i].name);
  relation.scan = [snapshot = std::move(snapshot)](const std::vector<size_t>& columns, const Filter& filter) {
    return Share(std::make_shared<SharedScan>(TableScan(snapshot, columns, filter)));
  };
  return relation;
}

Relation EmptyRelation(Schema schema) {
  return {.schema = std::move(schema),
          .rows_estimate = 0,
          .scan =
              [](const std::vector<size_t>&, const Filter&) {
                return RelationScan{.new_worker = []() -> BatchStream { return [] { return RowBatch(); }; }};
              },
          .has_arrivals = true};
}

Relation BothOf(Relation first, Relation second) {
  first.has_arrivals &= second.has_arrivals;
  first.rows_estimate = std::max<int64_t>(first.rows_estimate, 0) + std::max<int64_t>(second.rows_estimate, 0);
  first.scan = [one = std::move(first.scan), other = std::move(second.scan)](const std::vector<size_t>& columns,
                                                                             const Filter& filter) {
    const RelationScan a = one(columns, filter);
    const RelationScan b = other(columns, filter);
    return RelationScan{std::max(a.workers_max, b.workers_max), [a, b]() -> BatchStream {
                          return [stream = a.new_worker(), rest = b.new_worker]() mutable {
                            if (RowBatch rows = stream(); rows || !rest) return rows;
                            stream = std::exchange(rest, nullptr)();
                            return stream();
                          };
                        }};
  };
  return first;
}

Relation WithArrivalColumn(Relation relation, std::string name, int64_t splits_before) {
  Require(std::exchange(relation.has_arrivals, false), "a source's rows have arrivals");
  relation.scan = [scan = std::move(relation.scan), last = relation.schema.fields.size(), splits_before](
                      const std::vector<size_t>& columns, const Filter& filter) {
    RelationScan inner = scan(columns, filter);
    const size_t place = std::ranges::find(columns, last) - columns.begin();
    if (place == columns.size()) return inner;
    inner.new_worker = [new_worker = std::move(inner.new_worker), place, count = columns.size(), splits_before] {
      return BatchStream([stream = new_worker(), place, count, splits_before]() -> RowBatch {
        const RowBatch rows = stream();
        if (!rows) return nullptr;
        std::vector<Array> arrays(count);
        for (size_t i = 0; i < count; ++i) arrays[i] = ChildOf(rows, i);
        arrays[place] = LastingArrivals(arrays[place], splits_before);
        return MakeBatch(std::move(arrays), LengthOf(rows));
      });
    };
    return inner;
  };
  relation.schema.fields.push_back({std::move(name), {TypeKind::kInt64}});
  return relation;
}

void ReadRelation(const Relation& relation, const std::vector<size_t>& columns, const BatchConsumer& consume) {
  const RelationScan scan = relation.scan(columns, {});
  for (const BatchStream stream = scan.new_worker(); const RowBatch rows = stream();) consume(rows);
}

}  // namespace lakefeed
