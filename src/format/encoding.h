#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "storage/byte_stream.h"

namespace lakefeed {

// The name of the UTF-16 or UTF-32 encoding that a file's first bytes show, or an empty string. UTF-32 is recognised
// only by its byte-order mark, and UTF-16 also without one.
std::string DetectWideEncoding(std::string_view head);

bool IsUtf8Name(std::string_view encoding);
// Whether `encoding` names UTF-8, or an encoding that Transcode can convert.
bool IsKnownEncoding(const std::string& encoding);

// Returns a stream that converts `text` from `encoding`, which must pass IsKnownEncoding, to UTF-8. The stream's Read
// throws DamagedFile at bytes that are not of that encoding.
std::unique_ptr<ByteStream> Transcode(std::unique_ptr<ByteStream> text, const std::string& encoding);

// Appends Windows-1252 text as UTF-8. The five bytes that it leaves undefined keep their Latin-1 meaning.
void AppendWindows1252(std::string& out, std::string_view text);

}  // namespace lakefeed
