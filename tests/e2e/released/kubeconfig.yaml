apiVersion: v1
kind: Config
current-context: vestibule
contexts:
- name: vestibule
  context:
    cluster: vestibule
    user: vestibule
    namespace: $NAMESPACE
clusters:
- name: vestibule
  cluster:
    server: $SERVER
    tls-server-name: $SERVER_NAME
    certificate-authority-data: $CA
users:
- name: vestibule
  user:
    token: $TOKEN
