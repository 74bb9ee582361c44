#pragma once

#include "compat/streamer/streamer.h"
#include "compat/streamer/streamer_progress.h"
#include "compat/streamer/streamer_properties.h"

// The parts of TranslateStreamer. Each takes the properties that concern it.
namespace lakefeed::compat {

// A class's name without its package.
std::string SimpleName(std::string_view class_name);

// Adds the job's sources to `config`, and their paths and form to `checkpoints`. `columns` are those of the schema
// provider, if any.
void TranslateSources(const StreamerArguments& arguments, StreamerProperties& properties,
                      const std::optional<Schema>& columns, PipelineConfig& config, StreamerCheckpoints& checkpoints);

// Sets the target of `config`, and the renaming of columns for Avro.
void TranslateTarget(const StreamerArguments& arguments, StreamerProperties& properties, PipelineConfig& config);

}  // namespace lakefeed::compat
