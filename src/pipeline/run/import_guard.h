#pragma once

#include "progress/progress_store.h"

namespace lakefeed {

// The key of an object in the pipeline's progress that exists from before an import's first change until its commit.
inline constexpr std::string_view kImportGuardKey = "import.begun";

// Throws kData if an import has begun and not ended. A run that finds no commit of its pipeline calls this, since it
// would otherwise load again what the other program had loaded.
inline void RequireNoImportUnderWay(const ProgressStore& progress) {
  if (!progress.has_place() || !progress.attachments().Stat(kImportGuardKey)) return;
  throw Error(ErrorKind::kData,
              "an import into this pipeline has begun and not ended; run `lakefeed import-arroyo` again, or to give it "
              "up and load all input, delete {}",
              progress.root().ToString());
}

}  // namespace lakefeed
