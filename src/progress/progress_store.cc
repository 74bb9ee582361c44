#include "progress/progress_store.h"

#include <algorithm>
#include <map>

#include "base/json.h"
#include "base/log.h"
#include "base/sealed_json.h"
#include "base/work/parallel.h"
#include "storage/meanwhile.h"

namespace lakefeed {
namespace {

constexpr std::string_view kFolder = "state/";
constexpr std::string_view kStateSuffix = "json";
constexpr std::string_view kIntentSuffix = "begun";
constexpr std::string_view kChoiceSuffix = "chosen";
constexpr SealedJson kStoredChoice = {"files", 1};
constexpr std::string_view kIntent = "{\"version\":1}\n";

// How many states are kept besides the newest. A commit that another engine overwrote is made again from the state
// before it.
constexpr int kOlderStatesKept = 2;

std::string StateKey(Attempt attempt) { return ProgressStore::AttachmentName(attempt, kStateSuffix); }
std::string IntentKey(Attempt attempt) { return ProgressStore::AttachmentName(attempt, kIntentSuffix); }
std::string ChoiceKey(Attempt attempt) { return ProgressStore::AttachmentName(attempt, kChoiceSuffix); }
std::optional<Attempt> WriterOf(std::string_view key) { return Attempt::FromName(BaseName(key)); }

std::vector<ObjectInfo> ListObjects(ObjectStore& store) {
  return ListSorted(store, {.folder = std::string(kFolder), .keys_only = true});
}

std::optional<State> Read(ObjectStore& store, Attempt attempt) {
  const std::string key = StateKey(attempt);
  const auto bytes = store.Get(key);
  if (!bytes) return std::nullopt;
  try {
    State state = DecodeState(*bytes);
    if (state.attempt != attempt) throw DamagedFile("it belongs to another batch");
    return state;
  } catch (const DamagedFile& damage) {
    throw DamagedFile("{} is damaged: {}", store.Describe(key), damage.what());
  }
}

std::set<std::string> KeysInUse(ObjectStore& store, const State& committed) {
  std::set<std::string> keys;
  std::optional<State> state = committed;
  for (int age = 0; state; ++age) {
    keys.insert(StateKey(state->attempt));
    if (state->quarantine) keys.insert(*state->quarantine);
    keys.insert_range(AttachmentsOf(*state));
    try {
      state = state->parent && age < kOlderStatesKept ? Read(store, *state->parent) : std::nullopt;
    } catch (const DamagedFile&) {
      break;  // a reset has stepped over it
    }
  }
  return keys;
}

}  // namespace

std::string ProgressStore::AttachmentName(Attempt attempt, std::string_view suffix) {
  return fmt::format("{}{}.{}", kFolder, attempt.Name(), suffix);
}

State ProgressStore::Load(Attempt attempt) const {
  auto state = Read(*store_, attempt);
  if (!state) throw DamagedFile("{} is missing", store_->Describe(StateKey(attempt)));
  return std::move(*state);
}

bool ProgressStore::Has(Attempt attempt) const { return store_->Stat(StateKey(attempt)).has_value(); }

std::optional<State> ProgressStore::LoadStart() const { return Read(*store_, {}); }

bool ProgressStore::Save(const State& state) {
  const std::string bytes = EncodeState(state);
  Require(DecodeState(bytes).attempt == state.attempt, "a state can be read back");
  return CreateObject(*store_, StateKey(state.attempt), bytes);
}

void ProgressStore::ReplaceStart(const State& state) { store_->Put(StateKey({}), EncodeState(state)); }

Attempt ProgressStore::NewestAttempt() const {
  Attempt newest;
  for (const ObjectInfo& object : ListObjects(*store_)) {
    if (const auto writer = WriterOf(object.key); writer && object.key == StateKey(*writer)) newest = *writer;
  }
  return newest;
}

// A later state would look like a commit that the target has lost, and an intent record speaks of files that are not
// carried.
std::vector<ObjectInfo> ProgressStore::ListToCarry(Attempt committed) const {
  std::vector<ObjectInfo> objects = ListSorted(*store_, {});
  std::erase_if(objects, [&](const ObjectInfo& object) {
    const auto writer = WriterOf(object.key);
    return writer &&
           (object.key == IntentKey(*writer) || (object.key == StateKey(*writer) && writer->batch > committed.batch));
  });
  return objects;
}

bool ProgressStore::HasWhole(Attempt committed) const {
  try {
    // The quarantine attachment is not required, since it is gone once its bad records are published.
    return std::ranges::all_of(AttachmentsOf(Load(committed)),
                               [&](const std::string& key) { return store_->Stat(key).has_value(); });
  } catch (const DamagedFile&) {
    return false;
  }
}

void ProgressStore::WriteIntent(Attempt first) {
  // A rival's garbage removal may delete the intent record between the two puts, which proves nothing about the store.
  for (int tries_left = 2;; --tries_left) {
    store_->Put(IntentKey(first), kIntent);
    try {
      RequireConditionalPuts(*store_, IntentKey(first), kIntent);
      return;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kConfig || tries_left == 0) throw;
    }
  }
}

void ProgressStore::RemoveIntent(Attempt first) { store_->Delete(IntentKey(first)); }

std::vector<Attempt> ProgressStore::ListIntents() const {
  std::vector<Attempt> intents;
  for (const ObjectInfo& object : ListObjects(*store_)) {
    if (const auto writer = WriterOf(object.key); writer && object.key == IntentKey(*writer))
      intents.push_back(*writer);
  }
  return intents;
}

bool ProgressStore::ChooseFiles(Attempt attempt, const std::set<std::string>& names) {
  return CreateObject(*store_, ChoiceKey(attempt), kStoredChoice.Seal(names));
}

void ProgressStore::RemoveGarbage(const State& committed, const std::function<void(const FileFilter&)>& remove_files) {
  auto listing = Meanwhile(store_->root(), [this] { return ListObjects(*store_); });
  const std::set<std::string> in_use = KeysInUse(*store_, committed);
  std::vector<std::string> spent;
  std::set<uint32_t> ended_tags;
  std::map<int64_t, std::set<std::string>> chosen;  // by attempt
  for (ObjectInfo& object : listing.get()) {
    const auto writer = WriterOf(object.key);
    if (!writer || writer->batch > committed.attempt.batch || in_use.contains(object.key)) continue;
    if (object.key == IntentKey(*writer)) {
      if (writer->tag == committed.attempt.tag) continue;
      ended_tags.insert(writer->tag);
    }
    if (const auto bytes = object.key == ChoiceKey(*writer) ? store_->Get(object.key) : std::nullopt) {
      try {
        chosen.emplace(writer->Number(), kStoredChoice.Unseal(*bytes, store_->Describe(object.key)));
      } catch (const DamagedFile& damage) {
        Warn("the spare files of batch {} are left to orphan removal, since {} is damaged: {}", writer->batch,
             store_->Describe(object.key), damage.what());
      }
    }
    spent.push_back(std::move(object.key));
  }
  if (!ended_tags.empty() || !chosen.empty()) {
    remove_files([&](Attempt attempt, std::string_view name) {
      const auto choice = chosen.find(attempt.Number());
      return (ended_tags.contains(attempt.tag) && committed.ProvesLost(attempt)) ||
             (choice != chosen.end() && !name.empty() && !choice->second.contains(std::string(name)));
    });
    for (const OpenUpload& upload : store_->ListUploads()) {
      if (const auto writer = WriterOf(upload.key);
          writer && (committed.ProvesLost(*writer) || chosen.contains(writer->Number())))
        store_->AbortUpload(upload);
    }
  }
  ParallelFor(spent.size(), store_->root().is_local() ? 1 : kRequestConcurrency,
              [&](size_t i) { store_->Delete(spent[i]); });
}

}  // namespace lakefeed
