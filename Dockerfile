FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o image/millrace ./cmd/millrace && mkdir -p image/data

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /src/image/millrace /millrace
COPY --from=build --chown=65532:65532 /src/image/data /data
USER 65532:65532
ENV MILLRACE_DATA=/data MILLRACE_HTTP=:8080 MILLRACE_MQTT=:1883
VOLUME /data
EXPOSE 8080 1883
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s CMD ["/millrace", "ready"]
ENTRYPOINT ["/millrace"]
CMD ["serve"]
