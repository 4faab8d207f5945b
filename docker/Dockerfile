FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock README.md ./
COPY crates crates
COPY migrations migrations
COPY templates templates
COPY src src
RUN cargo build --release --locked
COPY docker/gather docker/gather
RUN docker/gather target/release/wheelyard /image

FROM scratch
COPY --from=build /image/root /
COPY --from=build --chown=10001:10001 /image/empty /data
COPY --from=build --chown=10001:10001 /image/empty /tmp
USER 10001:10001
ENV PATH=/usr/local/bin WHEELYARD_DATA=/data WHEELYARD_LISTEN=0.0.0.0:8080
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["wheelyard", "health"]
ENTRYPOINT ["wheelyard"]
CMD ["serve"]
