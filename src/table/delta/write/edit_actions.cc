#include "table/delta/write/edit_actions.h"

#include <unordered_map>

#include "table/delta/deletion_vector.h"
#include "table/marker_uuid.h"

namespace lakefeed::delta {
namespace {

std::string ActionLine(const char* name, const Json& body) {
  return fmt::format("{{\"{}\":{}}}\n", name, DumpJson(body));
}

Json OnlyMembers(const Json& action, std::initializer_list<const char*> names) {
  Json chosen = {{"partitionValues", Json::object()}};
  for (const char* name : names) {
    if (!Member(action, name).is_null()) chosen[name] = action[name];
  }
  return chosen;
}

// Marks a file's statistics as not tight. They are changed as text, since parsing would round long decimals.
std::string WithLooseBounds(std::string stats, int64_t rows) {
  constexpr std::string_view kTight = R"("tightBounds":true)";
  constexpr std::string_view kLoose = R"("tightBounds":false)";
  const Json parsed = TryParseJson(stats);
  if (Member(parsed, "numRecords") == rows) {
    if (Member(parsed, "tightBounds") == false) return stats;
    if (!parsed.contains("tightBounds")) return stats.insert(stats.rfind('}'), fmt::format(",{}", kLoose));
    if (const size_t at = stats.find(kTight); at != std::string::npos && at == stats.rfind(kTight))
      return stats.replace(at, kTight.size(), kLoose);
  }
  return fmt::format(R"({{"numRecords":{},{}}})", rows, kLoose);
}

}  // namespace

EditActions WriteEditActions(DeltaLog log, const TableEdit& edit, bool changes_rows, const MarkerChange& marker,
                             int64_t now_ms) {
  std::unordered_map<std::string, Json> adds;
  for (const FileChange& change : edit.changes) adds[change.file.path];
  const auto collect = [&](const std::string& name, Json& action) {
    const auto wanted = name == "add" ? adds.find(log.PathOf(action)) : adds.end();
    if (wanted != adds.end()) wanted->second = std::move(action);
  };
  if (!adds.empty()) log.Patiently([&] { log.VisitFileActions(collect); });

  EditActions actions;
  std::string& text = actions.lines;
  VectorFile vectors(MarkerUuid(marker, 0));
  for (const FileChange& change : edit.changes) {
    const Json& old = adds[change.file.path];
    Require(old.is_object(), "a file that a commit changes is live");
    Json add = OnlyMembers(
        old, {"path", "partitionValues", "size", "tags", "deletionVector", "baseRowId", "defaultRowCommitVersion"});
    add["dataChange"] = changes_rows;
    Json remove = add;
    remove.update({{"deletionTimestamp", now_ms}, {"extendedFileMetadata", true}});
    text += ActionLine("remove", remove);
    if (!change.deleted) continue;
    add.update(OnlyMembers(old, {"partitionValues", "modificationTime", "clusteringProvider"}));
    add["stats"] = WithLooseBounds(MemberOr<std::string>(old, "stats", ""), change.file.rows);
    add["deletionVector"] = vectors.Add(*change.deleted);
    if (add.contains("baseRowId")) {
      text += ActionLine("add", add);
    } else {
      add.erase("defaultRowCommitVersion");
      const std::string members = DumpJson(add);
      actions.unnumbered.push_back({.rows = change.file.rows, .entry = members.substr(1, members.size() - 2)});
    }
  }
  vectors.Store(log.store());
  for (const PendingFile& file : edit.feed) {
    Json cdc = OnlyMembers(ParseJson("{" + file.entry + "}"), {"path", "partitionValues", "size"});
    cdc["dataChange"] = false;
    text += ActionLine("cdc", cdc);
  }
  return actions;
}

}  // namespace lakefeed::delta
