#include "storage/s3/s3_endpoints.h"

namespace lakefeed {
namespace {

namespace sdk = Aws::S3::Endpoint;

class Rules final : public sdk::S3EndpointProvider {
 public:
  const Aws::Crt::Endpoints::RuleEngine& engine() const { return m_crtRuleEngine; }
};

class Endpoints final : public sdk::S3EndpointProviderBase {
 public:
  explicit Endpoints(const Rules& rules) : rules_(rules) {}

  void InitBuiltInParameters(const sdk::S3ClientConfiguration& config) override {
    built_in_.SetFromClientConfiguration(config);
  }

  void InitBuiltInParameters(const sdk::S3ClientConfiguration& config, const Aws::String& service) override {
    built_in_.SetFromClientConfiguration(config, service);
  }

  void OverrideEndpoint(const Aws::String& endpoint) override { built_in_.OverrideEndpoint(endpoint); }
  sdk::S3ClientContextParameters& AccessClientContextParameters() override { return context_; }
  const sdk::S3ClientContextParameters& GetClientContextParameters() const override { return context_; }

  Aws::Endpoint::ResolveEndpointOutcome ResolveEndpoint(const sdk::EndpointParameters& request) const override {
    return Aws::Endpoint::ResolveEndpointDefaultImpl(rules_.engine(), built_in_.GetAllParameters(),
                                                     context_.GetAllParameters(), request);
  }

 private:
  const Rules& rules_;
  sdk::S3BuiltInParameters built_in_;
  sdk::S3ClientContextParameters context_;
};

}  // namespace

std::shared_ptr<sdk::S3EndpointProviderBase> NewS3Endpoints() {
  // Never destroyed, as the SDK is never shut down.
  static const Rules* const rules = new Rules;
  return std::make_shared<Endpoints>(*rules);
}

}  // namespace lakefeed
