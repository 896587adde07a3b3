ARG BUILD_IMAGE=docker.io/library/rust:1.95-bookworm
ARG RUNTIME_IMAGE=gcr.io/distroless/cc-debian12

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
# The mounts keep downloaded and compiled dependencies from one build to the next. Cargo goes by file
# times, and would take another checkout's lossd for this one's, so that alone is always rebuilt.
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target,sharing=locked \
    cargo clean --release --locked --package lossd && \
    cargo build --release --locked && cp target/release/lossd /lossd

FROM ${RUNTIME_IMAGE}
COPY --from=build /lossd /usr/local/bin/lossd
USER 65532:65532
# Health has a plaintext port of its own, so that checks work with TLS on.
ENV LOSSD_LISTEN=0.0.0.0:50051 \
    LOSSD_HEALTH_LISTEN=0.0.0.0:50052 \
    LOSSD_METRICS_LISTEN=0.0.0.0:9464
# `docker stop` kills after 10 s.
ENV LOSSD_DRAIN_SECONDS=8
EXPOSE 50051 50052 9464
HEALTHCHECK --interval=10s --timeout=6s CMD ["/usr/local/bin/lossd", "health", "--server", "127.0.0.1:50052"]
ENTRYPOINT ["/usr/local/bin/lossd"]
CMD ["serve"]
