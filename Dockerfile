FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/cdc-relay ./cmd/cdc-relay

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/cdc-relay /cdc-relay
USER 65532:65532
ENV CDC_RELAY_LISTEN=:9654
EXPOSE 9654
ENTRYPOINT ["/cdc-relay"]
CMD ["run"]
