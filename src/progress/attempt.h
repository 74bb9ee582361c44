#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace lakefeed {

// One try at one batch. Every object that it writes carries its name, and its commit stores it as the marker.
// A run keeps its random tag from batch to batch, and draws another after a try that did not commit.
struct Attempt {
  static constexpr int kTagBits = 31;
  static constexpr size_t kNameBytes = 19;

  int64_t batch = 0;  // from 1; 0 is where a pipeline starts
  uint32_t tag = 0;

  // "0000000012-1a2b3c4d".
  std::string Name() const;
  // Reads the name that `text` starts with.
  static std::optional<Attempt> FromName(std::string_view text);

  // One number that rises with the batch.
  int64_t Number() const { return batch << kTagBits | tag; }
  static Attempt FromNumber(int64_t number) {
    return {number >> kTagBits, static_cast<uint32_t>(number & ((int64_t{1} << kTagBits) - 1))};
  }

  bool operator==(const Attempt&) const = default;
};

// Takes the attempt that wrote a file, and the file's name, which is empty if that is not at hand.
using FileFilter = std::function<bool(Attempt, std::string_view name)>;

// A pipeline's name as it stands in folder and file names.
std::string PathName(std::string_view pipeline);

}  // namespace lakefeed
