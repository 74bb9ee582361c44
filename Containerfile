# The image holds the archive that `make package` leaves in dist/:
#   make package && podman build -t lakefeed .
FROM docker.io/library/debian:stable-slim AS unpacked
COPY dist/lakefeed-*.tar.gz /archive/
RUN mkdir /unpacked && tar -xzf /archive/lakefeed-*.tar.gz -C /unpacked --strip-components=1

FROM docker.io/library/debian:stable-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates tzdata \
  && rm -rf /var/lib/apt/lists/* \
  && useradd --uid 10001 --create-home lakefeed
COPY --from=unpacked /unpacked /usr/local
USER 10001
WORKDIR /home/lakefeed
ENTRYPOINT ["lakefeed"]
CMD ["--help"]
