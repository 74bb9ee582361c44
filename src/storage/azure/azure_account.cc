#include "storage/azure/azure_account.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/text.h"
#include "net/requests.h"

namespace lakefeed {
namespace {

// A table's metadata can name any host, and credentials must go to none but Azure's own.
constexpr std::array<std::string_view, 4> kDomains = {"core.windows.net", "core.chinacloudapi.cn",
                                                      "core.usgovcloudapi.net", "fabric.microsoft.com"};

// What one source of settings says.
struct Settings {
  std::string name;
  std::string endpoint;
  std::string key;
  std::string sas;
};

Settings ParseConnectionString(std::string_view text) {
  std::map<std::string, std::string> values;
  for (const std::string_view pair : SplitText(text, ';')) {
    if (const size_t mark = pair.find('='); mark != std::string_view::npos)
      values[FoldCase(Trim(pair.substr(0, mark)))] = Trim(pair.substr(mark + 1));
  }
  if (FoldCase(values["usedevelopmentstorage"]) == "true") {
    // The emulator's account, whose key is published.
    return {"devstoreaccount1", "http://127.0.0.1:10000/devstoreaccount1",
            "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="};
  }
  Settings settings{values["accountname"], values["blobendpoint"], values["accountkey"],
                    values["sharedaccesssignature"]};
  if (!text.empty() && settings.name.empty() && settings.endpoint.empty())
    throw Error(ErrorKind::kConfig, "the Azure connection string has neither AccountName nor BlobEndpoint");
  if (settings.endpoint.empty() && !values["endpointsuffix"].empty())
    settings.endpoint = fmt::format("https://{}.blob.{}", settings.name, values["endpointsuffix"]);
  if (const size_t mark = settings.endpoint.find(".blob."); settings.name.empty() && mark != std::string::npos)
    settings.name = BaseName(std::string_view(settings.endpoint).substr(0, mark));
  return settings;
}

// What follows "account.dfs." or "account.blob." in a host of Azure's, or nothing.
std::string_view DomainOf(std::string_view host) {
  const auto* const known = std::ranges::find_if(kDomains, [&](std::string_view domain) {
    const std::string_view rest = host.substr(std::min(host.find('.'), host.size()));
    return rest == fmt::format(".dfs.{}", domain) || rest == fmt::format(".blob.{}", domain);
  });
  return known == kDomains.end() ? "" : *known;
}

std::string_view HostOf(const Location& place) {
  const size_t mark = place.bucket().find('@');
  return mark == std::string::npos ? "" : std::string_view(place.bucket()).substr(mark + 1);
}

Settings Merged(const Location& place, const StorageOptions& options) {
  const std::string_view host = HostOf(place);
  Settings merged{.name = std::string(host.substr(0, host.find('.'))), .endpoint = options.endpoint};
  for (const Settings& each : {
           Settings{options.account, "", options.account_key, options.sas_token},
           ParseConnectionString(options.connection_string),
           ParseConnectionString(Variable({"AZURE_STORAGE_CONNECTION_STRING"})),
           Settings{Variable({"AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT"}),
                    Variable({"AZURE_STORAGE_SERVICE_ENDPOINT"}),
                    Variable({"AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_KEY"}),
                    Variable({"AZURE_STORAGE_SAS_TOKEN"})},
       }) {
    if (merged.name.empty()) merged.name = each.name;
    if (!each.name.empty() && each.name != merged.name) continue;
    if (merged.endpoint.empty()) merged.endpoint = each.endpoint;
    if (merged.key.empty() && merged.sas.empty())
      (each.key.empty() ? merged.sas : merged.key) = each.key.empty() ? each.sas : each.key;
  }
  return merged;
}

}  // namespace

AzureAccount AzureAccount::Find(const Location& place, const StorageOptions& options) {
  Settings settings = Merged(place, options);
  if (options.anonymous || options.lent_credentials) settings.key = settings.sas = "";
  if (settings.name.empty() && (settings.endpoint.empty() || !settings.key.empty())) {
    throw Error(ErrorKind::kConfig,
                "{} names no Azure account; write abfss://container@account.dfs.core.windows.net/folder, or set "
                "AZURE_STORAGE_ACCOUNT or the storage key account",
                place.ToString());
  }
  if (settings.endpoint.empty()) {
    const std::string_view domain = HostOf(place).contains('.') ? DomainOf(HostOf(place)) : kDomains[0];
    if (domain.empty() || PercentEncode(settings.name, "-") != settings.name) {
      throw Error(ErrorKind::kConfig,
                  "the account or host of {} is not one of Azure's; mend it, or set the storage key endpoint",
                  place.ToString());
    }
    settings.endpoint = fmt::format("https://{}.blob.{}", settings.name, domain);
  }
  if (!settings.key.empty() && !Base64Decode(settings.key))
    throw Error(ErrorKind::kConfig, "the key of the Azure account {} is not Base64; copy it again", settings.name);
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
  if (!settings.endpoint.contains("://")) settings.endpoint.insert(0, "https://");
  const std::string container = PercentEncode(place.bucket().substr(0, place.bucket().find('@')), "-$");
  return {settings.name, fmt::format("{}/{}", settings.endpoint, container), settings.key,
          settings.sas.substr(settings.sas.starts_with('?') ? 1 : 0)};
}

Location WithAzureAccount(const Location& place, const StorageOptions& options) {
  if (!place.is_azure() || (HostOf(place).contains('.') && place.scheme() != "az")) return place;
  const Settings settings = Merged(place, options);
  if (settings.name.empty()) return place;
  std::string_view domain = DomainOf(HostOf(place).contains('.') ? HostOf(place) : BaseName(settings.endpoint));
  if (domain.empty()) domain = kDomains[0];
  return Location::Parse(fmt::format("abfss://{}@{}.dfs.{}/{}", place.bucket().substr(0, place.bucket().find('@')),
                                     settings.name, domain, place.path()));
}

}  // namespace lakefeed
