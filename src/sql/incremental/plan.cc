#include "sql/incremental/plan.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "base/checksum.h"
#include "sql/incremental/binder.h"
#include "sql/incremental/bounds.h"
#include "sql/incremental/cutter.h"

namespace lakefeed::incremental {
namespace {

using Kind = Operator::Kind;
using Uses = std::map<std::string, int>;  // how often each column bounds a scan

constexpr size_t kSortColumnsMax = 2;

std::string ShapeOf(const Plan& plan, std::string text) {
  for (const Step& step : plan.steps) {
    text += "\n";
    VisitOperators(step.rows, [&](const Operator& part) {
      text += fmt::format(";{} {} {}", std::to_underlying(part.kind), part.table, part.clause.sql);
      for (const Condition& condition : part.conditions) text += "," + condition.test.sql;
      for (const Definition& made : part.definitions) text += part.kind == Kind::kScan ? "" : made.value.sql;
    });
  }
  const auto name_of = [&](ColumnId id) {
    return id < std::ssize(plan.columns) ? plan.columns[id].source + "." + plan.columns[id].name : "";
  };
  return fmt::format("{:016x}", Hash64(WithColumnsRenamed(text, name_of)));
}

// The few columns that bound the most scans. Among equals, times and then numbers are likelier to grow.
std::vector<std::string> BestToSortBy(const Uses& uses, const std::function<Type(const std::string&)>& type_of) {
  std::vector<std::string> names(std::from_range, uses | std::views::keys);
  std::erase_if(names, [&](const std::string& name) { return type_of(name).is_nested(); });
  std::ranges::stable_sort(names, {}, [&](const std::string& name) {
    return std::tuple(-uses.at(name), !type_of(name).is_temporal(), !type_of(name).is_integer());
  });
  names.resize(std::min(names.size(), kSortColumnsMax));
  return names;
}

// Works out what each step can come to need, by trying it on all that its tables can do.
class Forecast {
 public:
  explicit Forecast(Plan& plan) : plan_(plan) {}

  void Run() {
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      const bool only_appends = Foresee(plan_.steps[i]);
      plan_.may_remove_rows = !only_appends;
      if (i + 1 < plan_.steps.size())
        plan_.tables.push_back({.name = plan_.NameOfStep(i), .may_lose_rows = !only_appends});
    }
    for (auto& [table, uses] : bounded_)
      plan_.tables[table].order = BestToSortBy(uses, [&](const std::string& name) { return types_[{table, name}]; });
    // A kept table is searched most by the step that writes it.
    for (size_t i = 0; i + 1 < plan_.steps.size(); ++i) {
      const Step& step = plan_.steps[i];
      std::vector<std::string>& order = plan_.tables[plan_.TableOf(i)].order;
      if (!step.order.empty()) order.clear();
      for (const ColumnId column : step.order)
        order.push_back(step.schema.fields[std::ranges::find(step.columns, column) - step.columns.begin()].name);
    }
  }

 private:
  // Returns whether the step always appends.
  bool Foresee(Step& step) {
    VisitOperators(step.rows, [&](const Operator& scan) {
      for (size_t i = 0; scan.kind == Kind::kScan && i < scan.definitions.size(); ++i) {
        const Definition& column = scan.definitions[i];
        plan_.tables[scan.table].columns_read.insert(column.name);
        types_[{scan.table, column.name}] = plan_.columns[column.column].type.stored.value_or(Type());
      }
    });
    const auto worst = [&](TableId table) { return TableChange{true, plan_.tables[table].may_lose_rows}; };
    const Step::Choice choice = step.Choose(worst, [&](ColumnId column) { return plan_.CanBeKey(column); });
    RequireNoLookup(step);
    const bool recomputes = choice.strategy >= Strategy::kKeys;
    if (recomputes) NoteReads(step.rows);
    for (const Step::Scan& scan : step.scans) {
      if (scan.term) NoteReads(scan.term);
      if (recomputes) NoteReads(scan.probe);
    }
    Uses uses;
    if (choice.strategy == Strategy::kKeys) NoteReads(ForKeys(step.rows, choice.key, plan_.columns), &uses);
    std::map<std::string, ColumnId> named;
    for (const ColumnId column : choice.key) uses.emplace(named.emplace(NameOf(column), column).first->first, 0);
    // The rows of one scan come in their table's order, which is as good as any.
    if (step.scans.size() == 1 && step.partials.empty() && step.scans[0].term) uses.clear();
    const auto type_of = [&](const std::string& name) {
      return plan_.columns[named[name]].type.stored.value_or(Type());
    };
    for (const std::string& name : BestToSortBy(uses, type_of)) step.order.push_back(named[name]);
    return choice.strategy == Strategy::kAppend;
  }

  void NoteReads(const Rows& rows, Uses* keys = nullptr) {
    VisitOperators(rows, [&](const Operator& scan) {
      if (scan.kind != Kind::kScan || scan.scan < 0) return;
      plan_.tables[scan.table].needs_past |= scan.version != Version::kChanged;
      for (const Bound& bound : scan.bounds) {
        ++bounded_[scan.table][bound.column];
        if (keys != nullptr) ++(*keys)[bound.key];
      }
    });
  }

  // A lookup table is only ever read as it is now, so the rows that it went into must never be computed again.
  void RequireNoLookup(const Step& step) const {
    if (!step.rows->reads_lookup) return;
    const auto only_grows = [&](const Step::Scan& scan) {
      return scan.term && (static_cast<size_t>(scan.table) < sources_ || !plan_.tables[scan.table].may_lose_rows);
    };
    bool is_sound = !step.winner_key && std::ranges::all_of(step.scans, only_grows);
    std::string lookup;
    VisitOperators(step.rows, [&](const Operator& part) {
      if (part.kind == Kind::kScan && part.scan < 0) lookup = plan_.tables[part.table].name;
      for (const Rows& side : part.inputs)
        is_sound &= !part.is_union_all() || part.scans.empty() || !side->scans.empty() || !side->reads_lookup;
    });
    if (!is_sound) RefuseLookup(lookup, "combines it with rows that later batches change");
  }

  Plan& plan_;
  const size_t sources_ = plan_.tables.size();
  std::map<TableId, Uses> bounded_;
  std::map<std::pair<TableId, std::string>, Type> types_;
};

}  // namespace

std::string Plan::NameOfStep(size_t step) const {
  return step + 1 == steps.size() ? "the target" : fmt::format("step {}", step + 1);
}

Plan MakePlan(const Resolved& query, std::vector<PlanTable> sources, bool may_keep, std::optional<ColumnSet> winner_key,
              QueryBuilder& builder) {
  Plan plan{.tables = std::move(sources), .order = query.order.sql};
  ColumnSet needed = query.order.reads;
  for (const NamedColumn& output : query.outputs) needed.insert(plan.outputs.emplace_back(output.column));
  CutRules rules{.may_keep = may_keep, .winner_key = std::move(winner_key)};
  for (const PlanTable& source : plan.tables) rules.sources.push_back(source.name);
  plan.steps = CutIntoSteps(query.rows, needed, rules, builder);
  plan.columns = builder.columns();
  plan.shape = ShapeOf(plan, builder.shown_structs());
  Forecast(plan).Run();
  // If such a struct gains a member, all rows have to be computed again.
  for (Step& step : plan.steps) step.signature += builder.shown_structs();
  for (PlanTable& table : plan.tables) table.needs_past |= !builder.shown_structs().empty();
  return plan;
}

bool IsUniqueOn(const Rows& rows, const ColumnSet& key) {
  if (rows->kind == Kind::kAggregate) return rows->sets.empty() && Includes(key, {std::from_range, rows->keys});
  const bool keeps_rows =
      rows->kind == Kind::kSubquery || (rows->kind == Kind::kJoin && rows->inputs.size() == 1) ||
      (rows->kind == Kind::kExtend && std::ranges::none_of(rows->definitions, &Definition::unnests));
  return keeps_rows && IsUniqueOn(rows->inputs[0], key);
}

void RefuseLookup(std::string_view source, std::string_view use) {
  throw Error(
      ErrorKind::kConfig,
      "snapshot.{0} means that table as it was when each row arrived, and the SQL {1}, so it could not be kept right. "
      "Write {0} without `snapshot.`, and the target follows its changes too; or set `sql_over: batch`",
      source, use);
}

}  // namespace lakefeed::incremental
