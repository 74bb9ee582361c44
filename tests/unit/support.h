#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "storage/runtime.h"

namespace lakefeed::test {

// A folder that is removed with all in it.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  ~TempFolder();

  Location operator/(std::string_view name) const { return Location::Parse((path_ / name).native()); }
  void Write(std::string_view name, std::string_view bytes) const;
  // The paths of all files below a subfolder, hidden ones too, relative to it.
  std::vector<std::string> FilesIn(std::string_view name) const;

 private:
  std::filesystem::path path_;
};

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}
  uint64_t Next() { return engine_(); }
  int Below(size_t bound) { return static_cast<int>(engine_() % bound); }
  bool OneIn(int odds) { return Below(odds) == 0; }
  std::string Pick(const std::vector<std::string>& choices) { return choices[Below(choices.size())]; }

 private:
  std::mt19937_64 engine_;
};

// Real time, plus whatever was slept, which takes none.
class SkippingClock final : public Clock {
 public:
  int64_t NowMs() const override { return SystemClock().NowMs() + skipped_ms_; }
  void SleepMs(int64_t milliseconds) override { skipped_ms_ += milliseconds; }

 private:
  std::atomic<int64_t> skipped_ms_ = 0;
};

// One call of a store or a catalog. A catalog's commit counts as a PutIfAbsent of kCatalogCommit.
struct Operation {
  static constexpr const char* kCatalogCommit = "the catalog's pointer";

  std::string name;
  std::string path;
  int64_t bytes = 0;  // written
  // For PutIfAbsent: what the caller is told, if not the truth; and a way to do the put again later.
  std::optional<PutOutcome> reply = {};
  std::function<void()> replay = {};
};

// Stands between a run and every store and catalog that it opens. `intercept` may do the call, skip it or throw.
struct Wiretap {
  std::function<void(Operation&, const std::function<void()>& call)> intercept;
  // While true, a dropped upload leaves its remains, as in a process that was killed.
  std::atomic<bool> is_dead = false;
  std::vector<std::shared_ptr<void>> remains;

  void Attach(Runtime& runtime);
};

// The kind of Error that `work` throws, or nothing.
std::optional<ErrorKind> FailureOf(const std::function<void()>& work);

}  // namespace lakefeed::test
