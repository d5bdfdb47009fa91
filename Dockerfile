FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETOS TARGETARCH VERSION
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w -X irca/internal/version.release=$VERSION" -o /image/irca ./cmd/irca
RUN mkdir -p /image/etc/ssl/certs /state/data && mkdir -m 1777 /image/tmp && cp /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs

FROM scratch
COPY --from=build /image /
COPY --from=build --chown=65532:65532 /state /
USER 65532:65532
ENV PATH=/ IRCA_DATA=/data XDG_CACHE_HOME=/data/cache
ENTRYPOINT ["/irca"]
