#include "compat/streamer/streamer.h"

#include "cli/command.h"

namespace lakefeed::cli {

int Streamer(compat::StreamerArguments job, const PipelineArguments& pipeline, RunArguments run, Runtime& runtime) {
  pipeline.access.ApplyStorage(job.storage);
  run.once = !job.Has("--continuous");
  if (run.once) run.max_batches = 1;
  return Run(compat::TranslateStreamer(job), run, pipeline.json, runtime);
}

}  // namespace lakefeed::cli
