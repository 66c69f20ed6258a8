FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --package vestibule --bin vestibule \
    && deploy/image/assemble.sh target/release/vestibule /image

FROM scratch
LABEL org.opencontainers.image.title="vestibule" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /image /
ENV PATH=/usr/local/bin HOME=/tmp
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 8443 9090
ENTRYPOINT ["vestibule"]
CMD ["serve"]
