FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# true builds with profile-guided optimization, which takes three times as long. See docs/performance.md.
ARG OPTIMIZE=false
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    if [ "$OPTIMIZE" = true ]; then \
        rustup component add llvm-tools && binary=$(bench/optimize); \
    else \
        cargo build --release --locked --package vestibule --bin vestibule && binary=target/release/vestibule; \
    fi \
    && deploy/image/assemble.sh "$binary" /image

FROM scratch
LABEL org.opencontainers.image.title="vestibule" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /image /
ENV PATH=/usr/local/bin HOME=/tmp
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 8443 9090
ENTRYPOINT ["vestibule"]
CMD ["serve"]
