#include "storage/gcs/gcs_store.h"

#include <google/cloud/internal/unified_rest_credentials.h>
#include <google/cloud/storage/client.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <mutex>
#include <ranges>

#include "base/checksum.h"
#include "base/text.h"
#include "net/requests.h"
#include "storage/gcs/gcs_json_api.h"
#include "storage/gcs/gcs_xml_parts.h"
#include "storage/hidden_upload.h"
#include "storage/multipart_upload.h"

namespace lakefeed {
namespace {

namespace cloud = google::cloud;
namespace gcs = google::cloud::storage;

constexpr size_t kComposedMax = 32;
constexpr int kCompleteRacesMax = 5;
// An empty object in each upload's folder. It is composed into the result, so deleting it stops every Complete.
constexpr std::string_view kBegun = "begun";
// In a composed object's metadata: which upload made it.
constexpr const char* kMadeBy = "lakefeed-upload";

RequestFailure FailureOf(const cloud::Status& status) {
  using enum cloud::StatusCode;
  static const std::map<cloud::StatusCode, int> kStatuses = {
      {kInvalidArgument, 400},    {kUnauthenticated, 401}, {kPermissionDenied, 403},  {kNotFound, 404},
      {kFailedPrecondition, 412}, {kOutOfRange, 416},      {kResourceExhausted, 429}, {kUnimplemented, 501}};
  const auto known = kStatuses.find(status.code());
  RequestFailure failure{.status = known == kStatuses.end() ? 0 : known->second, .message = status.message()};
  const auto& details = status.error_info().metadata();
  if (const auto sent = details.find("http_status_code"); sent != details.end()) {
    if (const int64_t code = ParseInteger(sent->second).value_or(0); code >= 500)
      failure.status = static_cast<int>(code);
  } else if (failure.status == 400) {
    failure.status = 0;  // the library could not parse a reply
  }
  // The library puts an account of its own retries, which are switched off, before the server's words.
  if (const auto own = details.find("gcloud-cpp.retry.original-message"); own != details.end())
    failure.message = own->second;
  return failure;
}

template <typename T>
Answer<T> AnswerOf(cloud::StatusOr<T> outcome) {
  if (!outcome) return std::unexpected(FailureOf(outcome.status()));
  if constexpr (std::is_same_v<T, gcs::ObjectMetadata>) {
    // The library takes any JSON object for an object's description.
    if (outcome->generation() == 0) return std::unexpected(RequestFailure{.message = kUnprovenReply});
  }
  return *std::move(outcome);
}

Answer<void> AnswerOf(const cloud::Status& status) {
  return status.ok() ? Answer<void>() : std::unexpected(FailureOf(status));
}

cloud::Status UnprovenStatus() { return cloud::Status(cloud::StatusCode::kUnavailable, kUnprovenReply); }

template <typename T>
bool IsMissing(const Answer<T>& answer) {
  return !answer && answer.error().status == 404 && !answer.error().message.contains("bucket does not exist");
}

ObjectInfo InfoOf(std::string key, const gcs::ObjectMetadata& object) {
  const auto created = std::chrono::duration_cast<std::chrono::milliseconds>(object.time_created().time_since_epoch());
  return {std::move(key),
          static_cast<int64_t>(object.size()),
          created.count(),
          std::to_string(object.generation()),
          static_cast<uint64_t>(object.generation()),
          Md5::FromBytes(Base64Decode(object.md5_hash()).value_or(""))};
}

int64_t GenerationOf(const ObjectInfo& object) { return ParseInteger(object.version).value_or(-1); }

// An option that is left out of the request if it has no value.
template <typename Option>
Option IfGiven(const std::string& value) {
  return value.empty() ? Option() : Option(value);
}

std::string Emulator() { return Variable({"CLOUD_STORAGE_EMULATOR_ENDPOINT", "STORAGE_EMULATOR_HOST"}); }

std::string EndpointOf(const StorageOptions& options) {
  std::string endpoint = options.endpoint.empty() ? Emulator() : options.endpoint;
  if (endpoint.empty()) return "https://storage.googleapis.com";
  while (endpoint.ends_with('/')) endpoint.pop_back();
  if (endpoint.contains("://")) return endpoint;
  return (options.endpoint.empty() ? "http://" : "https://") + endpoint;
}

// Asked before each request. Gives an access token, or an empty one for requests that carry none.
using TokenSource = std::function<Answer<std::string>()>;

std::shared_ptr<cloud::Credentials> ReadCredentials(const std::string& path) {
  if (path.empty()) return cloud::MakeGoogleDefaultCredentials();
  std::ifstream file(path);
  // The value is not shown, in case it is the key itself.
  if (!file) throw Error(ErrorKind::kConfig, "cannot read the file that the storage key credentials_file names");
  std::string json(std::istreambuf_iterator<char>(file), {});
  if (json.contains("\"external_account\"")) return cloud::MakeExternalAccountCredentials(json);
  return cloud::MakeServiceAccountCredentials(std::move(json));
}

TokenSource FindTokens(const StorageOptions& options) {
  if (options.lent_credentials) return [lend = options.lent_credentials] { return lend().session_token; };
  if (options.anonymous || (options.credentials_file.empty() && options.endpoint.empty() && !Emulator().empty()))
    return [] { return std::string(); };
  // All stores share the credentials, so that a token is fetched once. Until a first token has come, a failure counts
  // as permanent.
  static std::mutex mutex;
  static auto& found = *new std::map<std::string, std::shared_ptr<cloud::oauth2_internal::Credentials>>;
  const std::scoped_lock lock(mutex);
  auto& credentials = found[options.credentials_file];
  if (!credentials) {
    auto fresh = cloud::rest_internal::MapCredentials(*ReadCredentials(options.credentials_file));
    if (const auto token = fresh->GetToken(std::chrono::system_clock::now()); !token) {
      throw CredentialsLapsed(
          Error(ErrorKind::kConfig,
                "no Google credentials gave a token ({}); name a key's file in GOOGLE_APPLICATION_CREDENTIALS or the "
                "storage key credentials_file, run `gcloud auth application-default login`, or set the storage key "
                "anonymous to true",
                cloud::StatusCodeToString(token.status().code())));
    }
    credentials = std::move(fresh);
  }
  return [credentials, file = options.credentials_file]() -> Answer<std::string> {
    const auto token = credentials->GetToken(std::chrono::system_clock::now());
    if (token) return token->token;
    const bool is_refused = !FailureOf(token.status()).is_transient();
    if (is_refused) {
      // The next store reads the file again, which may hold a newer key.
      const std::scoped_lock again(mutex);
      found.erase(file);
    }
    return std::unexpected(RequestFailure{
        .status = is_refused ? 401 : 0,
        .message = "the access token was not renewed: " + cloud::StatusCodeToString(token.status().code())});
  };
}

gcs::Client Connect(const StorageOptions& options, const std::string& token) {
  using namespace std::chrono_literals;
  const auto never = std::chrono::system_clock::now() + 24h * 365;
  auto settings =
      cloud::Options()
          .set<gcs::RestEndpointOption>(EndpointOf(options))
          .set<cloud::UnifiedCredentialsOption>(token.empty() ? cloud::MakeInsecureCredentials()
                                                              : cloud::MakeAccessTokenCredentials(token, never))
          .set<gcs::RetryPolicyOption>(gcs::LimitedErrorCountRetryPolicy(0).clone())
          .set<gcs::ConnectionPoolSizeOption>(64)
          .set<gcs::TransferStallTimeoutOption>(60s)
          .set<gcs::DownloadStallTimeoutOption>(20s);
  return gcs::Client(std::move(settings));
}

// An upload is a hidden folder with an object for each sending of a part, and Complete composes the named ones.
class GcsStore final : public ObjectStore, PartUploads {
 public:
  GcsStore(Location root, StorageOptions options, const Runtime& runtime)
      : root_(std::move(root)),
        prefix_(root_.path().empty() ? "" : root_.path() + "/"),
        options_(std::move(options)),
        runtime_(runtime),
        tokens_(FindTokens(options_)),
        json_api_(
            root_.bucket(), EndpointOf(options_), options_.user_project, [this] { return Headers(); }, runtime),
        xml_parts_(*this, EndpointOf(options_), [this] { return Headers(); }, runtime) {}

  const Location& root() const override { return root_; }

  void List(const ListOptions& options, const std::function<void(ObjectInfo)>& visit) override {
    Scan(options, "", [&](ObjectInfo object) {
      if (ShowsObject(options, object.key)) visit(std::move(object));
    });
  }

  std::optional<ObjectInfo> Stat(std::string_view key) override {
    return Metadata(key).transform([&](const gcs::ObjectMetadata& object) { return InfoOf(std::string(key), object); });
  }

  std::optional<std::string> Get(std::string_view key) override {
    std::string bytes;
    const auto answer = Send([&](gcs::Client& client) {
      auto stream = client.ReadObject(root_.bucket(), NameOf(key), gcs::AcceptEncodingGzip(), Payer());
      for (bytes.clear(); stream;) {
        const size_t had = bytes.size();
        bytes.resize(had + std::max<size_t>(had, 16 * kKiB));
        stream.read(bytes.data() + had, static_cast<std::streamsize>(bytes.size() - had));
        bytes.resize(had + stream.gcount());
      }
      const bool is_proven = stream.generation() && stream.size().value_or(bytes.size()) == bytes.size();
      // The library reads no header of a reply without a body.
      const auto is_empty = [&] {
        const auto object = bytes.empty() ? Stat(key) : std::nullopt;
        return object && object->size == 0;
      };
      return stream.status().ok() && !is_proven && !is_empty() ? UnprovenStatus() : stream.status();
    });
    if (IsMissing(answer)) return std::nullopt;
    Granted("read", Describe(key), answer);
    return bytes;
  }

  std::unique_ptr<ObjectReader> Open(const ObjectInfo& object) override {
    return std::make_unique<Reader>(*this, object);
  }

  void Put(std::string_view key, std::string_view bytes) override {
    Granted("write", Describe(key), Insert(key, bytes, {}));
  }

  PutOutcome PutIfAbsent(std::string_view key, std::string_view bytes) override { return PutIf(key, bytes, 0); }

  PutOutcome PutIfUnchanged(const ObjectInfo& listed, std::string_view bytes) override {
    return PutIf(listed.key, bytes, GenerationOf(listed));
  }

  std::unique_ptr<Upload> StartUpload(std::string_view key) override { return StartMultipartUpload(*this, *this, key); }

  bool CopyFrom(ObjectStore& from, const ObjectInfo& object, std::string_view key) override {
    auto* const source = dynamic_cast<GcsStore*>(&from);
    if (source == nullptr || !options_.GivesSameAccessAs(source->options_)) return false;
    std::string token;
    for (bool is_done = false; !is_done;) {
      runtime_.ThrowIfStopped();
      auto step = Send([&](gcs::Client& client) {
        auto rewriter = client.ResumeRewriteObject(source->root_.bucket(), source->NameOf(object.key), root_.bucket(),
                                                   NameOf(key), token, gcs::SourceGeneration(GenerationOf(object)),
                                                   IfGiven<gcs::DestinationKmsKeyName>(options_.kms_key_id), Payer());
        auto progress = rewriter.Iterate();
        if (progress && !progress->done && rewriter.token().empty()) progress = UnprovenStatus();
        if (progress) token = rewriter.token();
        return progress;
      });
      if (IsMissing(step)) source->ThrowChanged(object.key);
      is_done = Granted("copy to", Describe(key), std::move(step)).done;
    }
    return true;
  }

  void Delete(std::string_view key) override { Remove(key, std::nullopt); }
  void DeleteIfUnchanged(const ObjectInfo& listed) override {
    if (const auto now = Stat(listed.key); now && now->IsSameAs(listed)) Remove(listed.key, GenerationOf(listed));
  }

  PartUploads& parts() override { return *this; }
  PartUploads& foreign_parts() override { return xml_parts_; }

  std::vector<OpenUpload> ListUploads() override {
    std::vector<OpenUpload> uploads;
    Scan({}, "**.upload/*", [&](const ObjectInfo& piece) {
      const auto upload = UploadHolding(piece.key);
      if (upload && (uploads.empty() || uploads.back().id != upload->id)) uploads.push_back(*upload);
    });
    return uploads;
  }

  void AbortUpload(const OpenUpload& upload) override {
    if (!IsHiddenUpload(upload)) return;
    Delete(PieceKey(upload, kBegun));
    const auto pieces = PiecesOf(upload) | std::views::keys | std::ranges::to<std::vector>();
    ParallelFor(pieces.size(), kRequestConcurrency, [&](size_t i) { Delete(pieces[i]); });
  }

 private:
  class Reader final : public ObjectReader {
   public:
    Reader(GcsStore& store, ObjectInfo object) : store_(store), object_(std::move(object)) {}
    void ReadAt(int64_t offset, std::span<char> out) override {
      if (!out.empty()) store_.ReadInto(object_, offset, out);
    }

   private:
    GcsStore& store_;
    ObjectInfo object_;
  };

  // Sends a request, with retries, through a client that has the present token.
  template <typename Request>
  auto Send(const Request& request) -> decltype(AnswerOf(request(std::declval<gcs::Client&>()))) {
    return Retried(runtime_, [&] {
      return tokens_().and_then([&](const std::string& token) {
        std::unique_lock lock(mutex_);
        if (!client_ || token != token_) client_ = Connect(options_, token_ = token);
        gcs::Client client = *client_;
        lock.unlock();
        return AnswerOf(request(client));
      });
    });
  }

  PartLimits limits() const override { return {.part_bytes_min = 1, .part_bytes_max = 5 * kGiB, .parts_max = 10'000}; }

  std::string Begin(std::string_view key) override {
    const OpenUpload upload{std::string(key), HiddenUploadKey(key, runtime_.random->Next())};
    Granted("write", Describe(key), Insert(PieceKey(upload, kBegun), "", {}));
    return upload.id;
  }

  std::string PutPart(const OpenUpload& upload, int number, std::string_view bytes) override {
    if (!IsHiddenUpload(upload)) throw UploadGone(Describe(upload.key));
    std::string tag = NewTag();
    Granted("write", Describe(upload.key), Insert(PieceKey(upload, fmt::format("{}-{}", number, tag)), bytes, {}));
    return tag;
  }

  void Complete(const OpenUpload& upload, const std::vector<std::string>& tags, int64_t size) override {
    auto object = Metadata(upload.key);
    const auto is_made = [&] {
      return object && object->has_metadata(kMadeBy) && object->metadata(kMadeBy) == MarkOf(upload);
    };
    for (int race = 0; IsHiddenUpload(upload) && !is_made(); ++race) {
      const auto sources = SourcesOf(upload, tags, size);
      auto composed = sources.empty() ? Answer<gcs::ObjectMetadata>(std::unexpect, 404)
                                      : ComposeAll(upload, sources, object ? object->generation() : 0);
      const bool has_raced = !composed && (composed.error().status == 404 || composed.error().status == 412);
      if (has_raced && race < kCompleteRacesMax) {
        object = Metadata(upload.key);
        if (sources.empty()) break;
      } else {
        object = Granted("write", Describe(upload.key), std::move(composed));
        object->upsert_metadata(kMadeBy, MarkOf(upload));
      }
    }
    if (!object || std::cmp_not_equal(object->size(), size)) throw UploadGone(Describe(upload.key));
    if (is_made()) AbortUpload(upload);
  }

  // The keys of the pieces to compose. It is empty if a piece is gone, or their sizes do not add up to `size`.
  std::vector<std::string> SourcesOf(const OpenUpload& upload, const std::vector<std::string>& tags, int64_t size) {
    std::vector<std::string> sources;
    for (const std::string& tag : tags)
      sources.push_back(PieceKey(upload, fmt::format("{}-{}", sources.size() + 1, tag)));
    sources.push_back(PieceKey(upload, kBegun));
    const std::map<std::string, int64_t> pieces = PiecesOf(upload);
    for (const std::string& source : sources) {
      if (!pieces.contains(source)) return {};
      size -= pieces.at(source);
    }
    return size == 0 ? sources : std::vector<std::string>();
  }

  // Composes in tiers, since one request takes only kComposedMax sources. The last source, kBegun, is kept for the
  // final request, so that an abort still makes that fail.
  Answer<gcs::ObjectMetadata> ComposeAll(const OpenUpload& upload, std::vector<std::string> sources, int64_t replaced) {
    while (sources.size() > kComposedMax) {
      const std::span parts(sources.data(), sources.size() - 1);
      std::vector<std::string> tier((parts.size() + kComposedMax - 1) / kComposedMax);
      std::vector<Answer<gcs::ObjectMetadata>> answers(tier.size());
      ParallelFor(tier.size(), kRequestConcurrency, [&](size_t i) {
        const auto rest = parts.subspan(i * kComposedMax);
        tier[i] = PieceKey(upload, "joined-" + NewTag());
        answers[i] = Compose(upload, rest.first(std::min(rest.size(), kComposedMax)), tier[i], {});
      });
      for (const auto& answer : answers) {
        if (!answer) return answer;
      }
      tier.push_back(sources.back());
      sources = std::move(tier);
    }
    return Compose(upload, sources, upload.key, gcs::IfGenerationMatch(replaced));
  }

  Answer<gcs::ObjectMetadata> Compose(const OpenUpload& upload, std::span<const std::string> keys, std::string_view key,
                                      const gcs::IfGenerationMatch& condition) {
    std::vector<gcs::ComposeSourceObject> sources;
    for (const std::string& source : keys) sources.push_back({.object_name = NameOf(source)});
    const auto metadata =
        gcs::ObjectMetadata().set_content_type("application/octet-stream").upsert_metadata(kMadeBy, MarkOf(upload));
    return Send([&](gcs::Client& client) {
      return client.ComposeObject(root_.bucket(), sources, NameOf(key), condition, gcs::WithObjectMetadata(metadata),
                                  IfGiven<gcs::KmsKeyName>(options_.kms_key_id), Payer());
    });
  }

  // The sizes of the objects in an upload's hidden folder, by key.
  std::map<std::string, int64_t> PiecesOf(const OpenUpload& upload) {
    std::map<std::string, int64_t> pieces;
    Scan({.folder = upload.id + "/"}, "", [&](const ObjectInfo& piece) { pieces[piece.key] = piece.size; });
    return pieces;
  }

  // Visits all that the server lists.
  void Scan(const ListOptions& options, const std::string& glob, const std::function<void(ObjectInfo)>& visit) {
    GcsJsonApi::Listing listing{.prefix = NameOf(options.folder),
                                .start = options.start_after > options.folder ? NameOf(options.start_after) : "",
                                .glob = glob,
                                .is_by_folder = options.on_folder != nullptr};
    do {
      GcsJsonApi::Page page = Granted("list", Describe(options.folder), json_api_.List(listing));
      for (ObjectInfo& object : page.objects) {
        object.key.erase(0, prefix_.size());
        visit(std::move(object));
      }
      for (const std::string& name : page.folders) {
        if (std::string key = name.substr(prefix_.size()); ShowsFolder(key)) options.on_folder(std::move(key));
      }
      listing.page_token = std::move(page.next_token);
    } while (!listing.page_token.empty());
  }

  void Remove(std::string_view key, std::optional<int64_t> generation) {
    const auto answer = json_api_.Delete(NameOf(key), generation, [&] { return !Metadata(key); });
    if (!IsMissing(answer) && (answer || answer.error().status != 412)) Granted("delete", Describe(key), answer);
  }

  std::optional<gcs::ObjectMetadata> Metadata(std::string_view key) {
    if (NameOf(key).empty()) return std::nullopt;
    auto answer =
        Send([&](gcs::Client& client) { return client.GetObjectMetadata(root_.bucket(), NameOf(key), Payer()); });
    if (IsMissing(answer)) return std::nullopt;
    return Granted("read", Describe(key), std::move(answer));
  }

  void ReadInto(const ObjectInfo& object, int64_t offset, std::span<char> out) {
    const auto answer = Send([&](gcs::Client& client) {
      // Unless gzip is accepted, an object stored with that encoding comes inflated and whole.
      auto stream = client.ReadObject(root_.bucket(), NameOf(object.key), gcs::Generation(GenerationOf(object)),
                                      gcs::ReadRange(offset, offset + std::ssize(out)), gcs::AcceptEncodingGzip(),
                                      gcs::DisableCrc32cChecksum(true), Payer());
      stream.read(out.data(), std::ssize(out));
      const bool is_whole = stream.gcount() == std::ssize(out) && stream.generation();
      // Reading to the end leaves the connection fit for the next request.
      if (is_whole && stream.peek() == std::char_traits<char>::eof()) return cloud::Status();
      return stream.status().ok() ? UnprovenStatus() : stream.status();
    });
    if (IsMissing(answer)) ThrowChanged(object.key);
    Granted("read", Describe(object.key), answer);
  }

  Answer<gcs::ObjectMetadata> Insert(std::string_view key, std::string_view bytes,
                                     const gcs::IfGenerationMatch& condition) {
    return Send([&](gcs::Client& client) {
      return client.InsertObject(root_.bucket(), NameOf(key), absl::string_view(bytes), condition,
                                 IfGiven<gcs::KmsKeyName>(options_.kms_key_id), Payer());
    });
  }

  PutOutcome PutIf(std::string_view key, std::string_view bytes, int64_t generation) {
    const auto answer = Insert(key, bytes, gcs::IfGenerationMatch(generation));
    if (answer) return PutOutcome::kCreated;
    if (answer.error().status == 412 || (generation != 0 && IsMissing(answer))) return PutOutcome::kTaken;
    if (answer.error().is_transient()) return PutOutcome::kUnknown;
    ThrowFailure("write", Describe(key), answer.error());
  }

  std::vector<std::string> Headers() const {
    std::vector<std::string> headers;
    if (const std::string token = Granted("reach", Describe(""), Retried(runtime_, tokens_)); !token.empty())
      headers.push_back("Authorization: Bearer " + token);
    if (!options_.user_project.empty()) headers.push_back("x-goog-user-project: " + options_.user_project);
    return headers;
  }

  [[noreturn]] void ThrowChanged(std::string_view key) { throw ObjectChanged(Describe(key), !Metadata(key)); }
  static std::string PieceKey(const OpenUpload& upload, std::string_view name) {
    return fmt::format("{}/{}", upload.id, name);
  }
  static std::string MarkOf(const OpenUpload& upload) { return fmt::format("{:016x}", Hash64(BaseName(upload.id))); }
  std::string NewTag() const { return fmt::format("{:016x}", runtime_.random->Next()); }
  std::string NameOf(std::string_view key) const { return prefix_ + std::string(key); }
  gcs::UserProject Payer() const { return IfGiven<gcs::UserProject>(options_.user_project); }

  Location root_;
  std::string prefix_;
  StorageOptions options_;
  const Runtime& runtime_;
  TokenSource tokens_;
  GcsJsonApi json_api_;
  GcsXmlParts xml_parts_;
  std::mutex mutex_;
  std::string token_;
  std::optional<gcs::Client> client_;
};

}  // namespace

std::shared_ptr<ObjectStore> OpenGcsStore(const Location& root, const StorageOptions& options, const Runtime& runtime) {
  return std::make_shared<GcsStore>(root, options, runtime);
}

}  // namespace lakefeed
