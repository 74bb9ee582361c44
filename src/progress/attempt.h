#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace lakefeed {

// One try at one batch. Every object that an attempt writes carries its name, and its commit stores that name as the
// marker, which says how far the pipeline has come. A run keeps its random tag from batch to batch, and draws another
// after an attempt that did not commit.
struct Attempt {
  static constexpr int kTagBits = 31;
  static constexpr size_t kNameBytes = 19;

  int64_t batch = 0;  // from 1; 0 is where a pipeline starts
  uint32_t tag = 0;

  // The batch and the tag as text of kNameBytes, such as "0000000012-1a2b3c4d". Names sort by batch.
  std::string Name() const;
  // Parses the name that `text` starts with. Returns nothing if it starts with none.
  static std::optional<Attempt> FromName(std::string_view text);

  // The batch and the tag packed into one number, which rises with the batch. FromNumber unpacks it.
  int64_t Number() const { return batch << kTagBits | tag; }
  static Attempt FromNumber(int64_t number) {
    return {number >> kTagBits, static_cast<uint32_t>(number & ((int64_t{1} << kTagBits) - 1))};
  }

  bool operator==(const Attempt&) const = default;
};

// Says whether to select a data file, given the attempt that wrote it and its name. The name is empty if the caller
// does not have it at hand.
using FileFilter = std::function<bool(Attempt, std::string_view name)>;

// Escapes a pipeline's name for use in folder and file names.
std::string PathName(std::string_view pipeline);

}  // namespace lakefeed
