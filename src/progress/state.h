#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "format/types.h"
#include "progress/attempt.h"

namespace lakefeed {

struct SourceState {
  std::string name;
  std::string identity;  // what it reads; a cursor means nothing for anything else
  // The kind of source that can read the cursor, by its SourceKind::name. It is empty while the source has no position.
  std::string kind;
  std::string cursor;  // JSON that only that kind reads
  // Immutable objects beside the state that the cursor rests on.
  std::vector<std::string> attachments;
  Schema schema;
  // Figures for people, such as the files that are loaded.
  std::map<std::string, int64_t> counts;

  bool has_position() const { return !kind.empty(); }
};

// Rows that a pipeline keeps for itself, such as the keys that it has deleted lately. They lie in immutable segments
// beside the state. A batch writes new segments and lists them in its state, so they commit exactly when the batch
// does.
struct StateStore {
  struct Segment {
    std::string name;  // of an attachment
    int64_t rows = 0;
    int64_t newest_ms = 0;
  };

  std::string columns;            // describes the segments' columns, so that a change of them is noticed
  std::vector<Segment> segments;  // oldest first
};

// By name. A name is also the member of the stored state that lists the store.
using StateStores = std::map<std::string, StateStore>;

// A pipeline's progress after one batch. It counts only once a commit's marker names its attempt.
struct State {
  static constexpr int kVersion = 1;

  Attempt attempt;
  std::optional<Attempt> parent;
  // The first batch that each recent tag won, oldest first.
  std::vector<Attempt> epochs;
  int64_t base_version = -1;  // of the target when the batch began; its commit came later
  int64_t written_ms = 0;
  int64_t rows = 0;  // over all batches, as are the next two
  int64_t bad_records = 0;
  int64_t rescued_rows = 0;
  // How many of the target's rows this pipeline has written from input that its cursors still cover.
  int64_t own_rows = 0;
  std::optional<bool> upserted;  // by the last batch; nothing if the state does not say
  std::vector<SourceState> sources;
  StateStores stores;
  // The attachment that holds this batch's bad records until it is published.
  std::optional<std::string> quarantine;

  // The state that `next` starts from: the same totals and sources.
  State Successor(Attempt next) const;
  // True only if this state proves that another attempt won that one's batch.
  bool ProvesLost(Attempt other) const;
};

std::string EncodeState(const State& state);
// Throws DamagedFile, or kConfig for a version newer than ours.
State DecodeState(std::string_view bytes);

}  // namespace lakefeed
