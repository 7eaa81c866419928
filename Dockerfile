# The same image can be built with no container engine: see hack/image.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN CARGO_PROFILE_RELEASE_STRIP=true cargo build --release --locked \
 && hack/image --root /image target/release/airfield

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/local/bin:/bin
USER 65532:65532
ENTRYPOINT ["airfield"]
