#pragma once

#include <deque>
#include <string>
#include <string_view>

#include "pipeline/run/monitor.h"

// The reports of the status server. Of the configuration they show only names, places, and the SQL as it was written.
namespace lakefeed::cli {

// One point of the page's charts.
struct Sample {
  int64_t time_ms = 0;
  int64_t rows_per_second = 0;
  int64_t bytes_per_second = 0;
  int64_t backlog_bytes = 0;
};

std::string_view NameOf(Reading::Phase phase);

// The body of /status: one JSON object.
std::string FormatStatus(const PipelineConfig& config, const Reading& reading, const std::deque<Sample>& samples,
                         const Runtime& runtime);

// The body of /metrics, in Prometheus's text format.
std::string FormatMetrics(const PipelineConfig& config, const Reading& reading, const Runtime& runtime);

}  // namespace lakefeed::cli
