# Goes on top of compose.yaml: TLS and tokens, from the files of `./make-secrets secrets`.
# With MUTUAL_TLS=1 in deploy/.env, clients need a certificate too.
x-client: &client
  environment:
    POWDER_TLS_CA: /run/secrets/ca.pem
    POWDER_TLS_CERT: /run/secrets/client.pem
    POWDER_TLS_KEY: /run/secrets/client.key
    POWDER_TOKEN_FILE: /run/secrets/tokens
  secrets: [ca.pem, client.pem, client.key, tokens]

services:
  powderd:
    environment:
      POWDERD_TLS_CERT: /run/secrets/server.pem
      POWDERD_TLS_KEY: /run/secrets/server.key
      POWDERD_TLS_CLIENT_CA: ${MUTUAL_TLS:+/run/secrets/ca.pem}
      POWDERD_TOKEN_FILE: /run/secrets/tokens
      # The socket is private to the container. It lets the health check in without a secret.
      POWDERD_LISTEN: 0.0.0.0:50051,unix:/tmp/powderd.sock
    secrets: [ca.pem, server.pem, server.key, tokens]
    healthcheck:
      test: [CMD, powder, status, --server, "unix:/tmp/powderd.sock"]

  demo: *client
  bridge: *client

secrets:
  ca.pem: {file: ./secrets/ca.pem}
  server.pem: {file: ./secrets/server.pem}
  server.key: {file: ./secrets/server.key}
  client.pem: {file: ./secrets/client.pem}
  client.key: {file: ./secrets/client.key}
  tokens: {file: ./secrets/tokens}
