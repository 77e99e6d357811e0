FROM rust:1.95-bookworm AS build
COPY . /source
RUN cargo install --locked --path /source/cli --root /installed && strip /installed/bin/tidegate

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 10001 --create-home --home-dir /var/lib/tidegate tidegate
COPY --from=build /installed/bin/tidegate /usr/local/bin/
USER 10001
WORKDIR /var/lib/tidegate
VOLUME /var/lib/tidegate
EXPOSE 5433 50051 8480
ENTRYPOINT ["tidegate"]
CMD ["serve", "--config", "/etc/tidegate/tidegate.toml"]
