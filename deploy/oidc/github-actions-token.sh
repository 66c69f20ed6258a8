#!/bin/sh
# A credential plugin for kubectl in a GitHub Actions job that has the permission id-token: write.
set -eu
reply=$(curl --silent --show-error --fail --get --data-urlencode "audience=${AUDIENCE:-kubernetes}" \
    --header "Authorization: Bearer $ACTIONS_ID_TOKEN_REQUEST_TOKEN" "$ACTIONS_ID_TOKEN_REQUEST_URL")
token=$(printf '%s' "$reply" | sed -n 's/.*"value" *: *"\([^"]*\)".*/\1/p')
printf '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "%s"}}\n' "$token"
