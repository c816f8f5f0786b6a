# Build from the top of the checkout, after: CGO_ENABLED=0 GOOS=linux make build
FROM scratch
COPY bin/engine /engine
# No USER: most drivers make their socket for root alone.
ENTRYPOINT ["/engine"]
