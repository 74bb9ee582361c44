// What every ObjectStore must do. It runs against a local folder, or against the place that
// LAKEFEED_TEST_STORE names: tests/e2e/stores/test_s3.py and tests/e2e/stores/test_cloud_stores.py run it so against
// MinIO, Azurite and fake-gcs-server.

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "storage/azure/azure_account.h"
#include "storage/byte_stream.h"
#include "storage/multipart_upload.h"
#include "support.h"

namespace lakefeed::test {
namespace {

using Keys = std::vector<std::string>;

class StoreContract : public testing::Test {
 protected:
  StoreContract() {
    const char* const remote = std::getenv("LAKEFEED_TEST_STORE");
    store = runtime_.Open(
        remote != nullptr ? Location::Parse(remote).Child(SystemRandom().NextUuid()) : folder_ / "root", {});
  }

  Keys List(const ListOptions& options) const {
    Keys keys;
    for (const ObjectInfo& object : ListSorted(*store, options)) keys.push_back(object.key);
    return keys;
  }
  ObjectInfo Listed(std::string_view key) const { return store->Stat(key).value_or(ObjectInfo()); }
  std::shared_ptr<ObjectStore> OpenAgain(std::string_view folder = "") const {
    return runtime_.Open(store->root().Child(folder), {});
  }

 private:
  TempFolder folder_;
  Runtime runtime_;

 protected:
  std::shared_ptr<ObjectStore> store;
};

TEST_F(StoreContract, KeysAreText) {
  const Keys keys = {"a b/c+d", "p=a%2Fb/x", "q=#?&;,'\"<>:@/x", "é/日本"};
  for (const std::string& key : keys) store->Put(key, key);
  EXPECT_EQ(List({}), keys);
  for (const std::string& key : keys) {
    EXPECT_EQ(store->Get(key), key);
    store->Delete(key);
    store->Delete(key);
    EXPECT_FALSE(store->Get(key) || store->Stat(key));
  }
  EXPECT_EQ(List({}), Keys());
}

TEST_F(StoreContract, ListsPagesFoldersAndRanges) {
  Keys many(1100);
  ParallelFor(many.size(), 8, [&](size_t i) { store->Put(many[i] = fmt::format("many/{:04}", i), ""); });
  store->Put("top", "123");
  store->Put("z z/deep/file", "");
  EXPECT_EQ(List({.folder = "many/"}), many);
  EXPECT_EQ(List({.start_after = "many/1098"}), (Keys{"many/1099", "top", "z z/deep/file"}));
  std::set<std::string> folders;
  EXPECT_EQ(List({.on_folder = [&](std::string folder) { folders.insert(std::move(folder)); }}), Keys{"top"});
  EXPECT_EQ(folders, (std::set<std::string>{"many/", "z z/"}));
  const ObjectInfo top = ListSorted(*store, {.start_after = "n"}).front();
  EXPECT_EQ(std::pair(top.size, top.version), std::pair(int64_t{3}, Listed("top").version));
}

TEST_F(StoreContract, NoUpdateIsLost) {
  RunThreads(4, [&](int) {
    for (int i = 0; i < 3; ++i)
      UpdateObject(*store, "a/key", [](const std::optional<std::string>& old) { return old.value_or("") + "x"; });
  });
  EXPECT_EQ(store->Get("a/key"), std::string(12, 'x'));
  const ObjectInfo listed = Listed("a/key");
  store->Delete("a/key");
  EXPECT_EQ(store->PutIfUnchanged(listed, "y"), PutOutcome::kTaken);
  EXPECT_FALSE(store->Stat("a/key"));
}

TEST_F(StoreContract, PreparedUploadShowsOnlyIfNobodyAbortedIt) {
  for (const bool aborted : {true, false}) {
    const auto upload = store->StartFencedUpload("a/key");
    upload->Append("bytes");
    const std::string id = upload->Prepare();
    EXPECT_EQ(List({}), Keys());
    EXPECT_EQ(store->ListUploads().size(), 1);
    if (aborted) store->AbortUpload({"a/key", id});
    EXPECT_EQ(FailureOf([&] { upload->Finish(); }), aborted ? std::optional(ErrorKind::kUnavailable) : std::nullopt);
    EXPECT_EQ(store->Get("a/key"), aborted ? std::nullopt : std::optional("bytes"));
  }
}

TEST_F(StoreContract, OneOfManyCreatesAKey) {
  std::vector<PutOutcome> outcomes(12);
  RunThreads(12, [&](int i) { outcomes[i] = store->PutIfAbsent("key", std::to_string(i)); });
  ASSERT_EQ(std::ranges::count(outcomes, PutOutcome::kCreated), 1);
  EXPECT_EQ(std::ranges::count(outcomes, PutOutcome::kTaken), 11);
  EXPECT_EQ(store->Get("key"), std::to_string(std::ranges::find(outcomes, PutOutcome::kCreated) - outcomes.begin()));
}

TEST_F(StoreContract, UploadShowsWholeOrNotAtAll) {
  Dice dice(3);
  std::string bytes(20 * kMiB + 5, '\0');
  for (size_t i = 0; i < bytes.size(); i += 97) bytes[i] = static_cast<char>(dice.Next());
  const auto upload = store->StartUpload("a/big");
  auto dropped = store->StartUpload("a/dropped");
  const auto orphaned = store->StartUpload("a/orphaned");
  for (Upload* each : {upload.get(), dropped.get(), orphaned.get()}) each->Append(bytes);
  EXPECT_EQ(List({}), Keys());
  upload->Finish();
  dropped.reset();
  const std::vector<OpenUpload> open = store->ListUploads();
  ASSERT_EQ(open.size(), 1);
  EXPECT_EQ(open[0].key, "a/orphaned");
  store->AbortUpload(open[0]);
  EXPECT_EQ(List({}), Keys{"a/big"});

  const auto stream =
      ReadRange(store->Open(Listed("a/big")), {.begin = 3, .end = std::ssize(bytes), .ahead_until = 20 * kMiB});
  std::string read;
  std::vector<char> block(1'000'003);
  while (const size_t count = stream->Read(block)) read.append(block.data(), count);
  EXPECT_TRUE(read == bytes.substr(3));
}

TEST_F(StoreContract, AnotherProcessCompletesExactlyTheNamedParts) {
  PartUploads& parts = store->parts();
  const std::string first(parts.limits().part_bytes_min, 'a');
  const OpenUpload upload{"p=a b/file.json", parts.Begin("p=a b/file.json")};
  const std::string first_tag = parts.PutPart(upload, 1, first);
  parts.PutPart(upload, 2, "never committed");
  parts.PutPart(upload, 3, "nor this");
  std::set<std::string> folders;
  EXPECT_EQ(List({}), Keys());
  EXPECT_EQ(List({.folder = "p=a b/", .on_folder = [&](std::string name) { folders.insert(std::move(name)); }}),
            Keys());
  EXPECT_TRUE(folders.empty());

  const auto other = OpenAgain();
  ASSERT_EQ(other->ListUploads().size(), 1);
  EXPECT_EQ(other->ListUploads()[0].key, upload.key);
  const Keys tags = {first_tag, other->parts().PutPart(upload, 2, "end")};
  const int64_t size = std::ssize(first) + 3;
  const std::string unknown(first_tag.size(), '0');
  EXPECT_THROW(other->parts().Complete(upload, {unknown, tags[1]}, size), UploadGone);
  EXPECT_EQ(List({}), Keys());
  other->parts().Complete(upload, tags, size);
  const ObjectInfo finished = Listed(upload.key);
  EXPECT_TRUE(store->ListUploads().empty());

  // The first process wakes up, and nothing that it does alters the object.
  parts.Complete(upload, tags, size);
  EXPECT_THROW(parts.Complete(upload, {first_tag, parts.PutPart(upload, 2, "late")}, size + 1), UploadGone);
  store->AbortUpload(upload);
  EXPECT_TRUE(Listed(upload.key).IsSameAs(finished));
  EXPECT_TRUE(store->Get(upload.key) == first + "end");
  EXPECT_TRUE(store->ListUploads().empty());
}

TEST_F(StoreContract, ManyPartsKeepTheirOrder) {
  PartUploads& parts = store->parts();
  const int64_t bytes_min = parts.limits().part_bytes_min;
  const OpenUpload upload{"key", parts.Begin("key")};
  Keys tags(bytes_min == 1 ? 70 : 2);
  const auto part = [&](size_t i) { return std::string(bytes_min, static_cast<char>('0' + i)); };
  ParallelFor(tags.size(), 4, [&](size_t i) { tags[i] = parts.PutPart(upload, static_cast<int>(i) + 1, part(i)); });
  std::string whole;
  for (size_t i = 0; i < tags.size(); ++i) whole += part(i);
  parts.Complete(upload, tags, std::ssize(whole));
  EXPECT_TRUE(store->Get("key") == whole);
  EXPECT_TRUE(store->ListUploads().empty());
}

TEST_F(StoreContract, FinishesAForeignUpload) {
  PartUploads& parts = store->foreign_parts();
  const OpenUpload upload{"a b/key", store->root().is_azure() ? "" : parts.Begin("a b/key")};
  const std::string first(parts.limits().part_bytes_min, 'a');
  const Keys tags = {parts.PutPart(upload, 1, first), parts.PutPart(upload, 2, "end")};
  parts.PutPart(upload, 3, "never committed");
  const int64_t size = std::ssize(first) + 3;
  EXPECT_THROW(parts.Complete(upload, {tags[0], std::string(32, '0')}, size), UploadGone);
  parts.Complete(upload, tags, size);
  parts.Complete(upload, tags, size);
  EXPECT_TRUE(store->Get(upload.key) == first + "end");
}

TEST_F(StoreContract, ObjectsMayBeEmpty) {
  store->StartUpload("plain")->Finish();
  const auto fenced = store->StartFencedUpload("fenced");
  fenced->Prepare();
  fenced->Finish();
  CopyObject(*store, Listed("plain"), *store, "copy");
  for (const char* key : {"plain", "fenced", "copy"}) EXPECT_EQ(store->Get(key), "") << key;
}

TEST_F(StoreContract, AbortEndsOneUploadOfAKey) {
  PartUploads& parts = store->parts();
  const OpenUpload aborted{"key", parts.Begin("key")};
  const OpenUpload kept{"key", parts.Begin("key")};
  const Keys aborted_tags = {parts.PutPart(aborted, 1, "aborted")};
  const Keys kept_tags = {parts.PutPart(kept, 1, "kept")};
  EXPECT_EQ(store->ListUploads().size(), 2);
  store->AbortUpload(aborted);
  EXPECT_THROW(parts.Complete(aborted, aborted_tags, 7), UploadGone);
  EXPECT_FALSE(store->Stat("key"));
  parts.Complete(kept, kept_tags, 4);
  EXPECT_EQ(store->Get("key"), "kept");
}

TEST_F(StoreContract, CopiesOnlyTheListedVersionInsideTheService) {
  const std::string key = "a b/c+d%2F é";
  store->Put(key, "old");
  const ObjectInfo listed = Listed(key);
  const auto other = OpenAgain("other");
  EXPECT_TRUE(other->CopyFrom(*store, listed, key));
  EXPECT_EQ(store->Get("other/" + key), "old");
  store->Put(key, "new");
  EXPECT_THROW(CopyObject(*store, listed, *other, "stale"), ObjectChanged);
  store->Delete(key);
  EXPECT_THROW(CopyObject(*store, listed, *other, "stale"), ObjectChanged);
  EXPECT_EQ(List({}), Keys{"other/" + key});
}

// R2 refuses an upload whose parts differ in size.
TEST(MultipartUpload, PartsOfALargeObjectHaveOneSize) {
  struct Sizes final : PartUploads {
    PartLimits limits() const override { return {}; }
    std::string Begin(std::string_view) override { return "id"; }
    std::string PutPart(const OpenUpload&, int, std::string_view bytes) override {
      return std::to_string(bytes.size());
    }
    void Complete(const OpenUpload&, const std::vector<std::string>& tags, int64_t) override { all = tags; }

    std::vector<std::string> all;
  } sizes;
  const TempFolder folder;
  const Runtime runtime;
  const auto store = runtime.Open(folder / "out", {});
  const auto upload = StartMultipartUpload(*store, sizes, "key");
  const std::string bytes(8 * kMiB, 'x');
  for (int i = 0; i < 1010; ++i) upload->Append(bytes);
  upload->Finish();
  EXPECT_EQ(sizes.all, std::vector(1010, std::to_string(bytes.size())));
}

TEST(AzureAccount, TakesOnlyAzuresOwnHosts) {
  const StorageOptions options{.account = "named", .sas_token = "?sig=x"};
  const struct {
    const char* place;
    const char* url;
    const char* spelled;
  } cases[] = {
      {"az://c/t", "https://named.blob.core.windows.net/c", "abfss://c@named.dfs.core.windows.net/t"},
      {"abfs://c@a.dfs.core.windows.net/t", "https://a.blob.core.windows.net/c", "abfss://c@a.dfs.core.windows.net/t"},
      {"az://c@a.blob.core.chinacloudapi.cn", "https://a.blob.core.chinacloudapi.cn/c",
       "abfss://c@a.dfs.core.chinacloudapi.cn"},
  };
  for (const auto& c : cases) {
    const AzureAccount account = AzureAccount::Find(Location::Parse(c.place), options);
    EXPECT_EQ(account.container_url, c.url);
    EXPECT_EQ(account.sas, account.name == "named" ? "sig=x" : "");
    EXPECT_EQ(WithAzureAccount(Location::Parse(c.place), options).ToString(), c.spelled);
  }
  for (const char* place : {"abfss://c@a.dfs.core.windows.net.invalid/t", "abfss://c@a#.dfs.core.windows.net/t"})
    EXPECT_EQ(FailureOf([&] { AzureAccount::Find(Location::Parse(place), options); }), ErrorKind::kConfig) << place;
}

TEST_F(StoreContract, ReadsOnlyTheListedVersion) {
  store->Put("key", "old");
  const ObjectInfo listed = Listed("key");
  char bytes[3];
  store->Put("key", "new");
  EXPECT_THROW(store->Open(listed)->ReadAt(0, bytes), ObjectChanged);
  store->Delete("key");
  EXPECT_THROW(store->Open(listed)->ReadAt(0, bytes), ObjectChanged);
}

}  // namespace
}  // namespace lakefeed::test
