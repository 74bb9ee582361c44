#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "storage/byte_stream.h"

namespace lakefeed {

// The name of the UTF-16 or UTF-32 form that a file starts in, with or without a byte-order mark; else empty.
std::string DetectWideEncoding(std::string_view head);

bool IsUtf8Name(std::string_view encoding);
bool IsKnownEncoding(const std::string& encoding);

// The same text in UTF-8. Its Read throws DamagedFile.
std::unique_ptr<ByteStream> Transcode(std::unique_ptr<ByteStream> text, const std::string& encoding);

// Appends Windows-1252 text as UTF-8. The five bytes that it leaves undefined keep their Latin-1 meaning.
void AppendWindows1252(std::string& out, std::string_view text);

}  // namespace lakefeed
