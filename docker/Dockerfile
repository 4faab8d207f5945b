FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock README.md ./
COPY crates crates
COPY migrations migrations
COPY templates templates
COPY src src
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home wheelyard \
    && install -d -o wheelyard -g wheelyard -m 700 /data
COPY --from=build /source/target/release/wheelyard /usr/local/bin/
USER 10001
ENV WHEELYARD_DATA=/data WHEELYARD_LISTEN=0.0.0.0:8080
VOLUME /data
EXPOSE 8080
# The server writes its own address there, whatever its port and TLS settings.
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD curl --fail --silent --insecure --noproxy '*' "$(cat "$WHEELYARD_DATA/server.url")/ready"
ENTRYPOINT ["wheelyard"]
CMD ["serve"]
