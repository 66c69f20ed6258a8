# Keycloak: a public client `kubernetes` with a Group Membership mapper for the claim `groups`. See docs/oidc.md.
apiVersion: apiserver.config.k8s.io/v1
kind: AuthenticationConfiguration
jwt:
  - issuer:
      url: https://keycloak.example.com/realms/company
      audiences: [kubernetes]
    claimMappings:
      # Choose a claim that users can't edit themselves. By default a realm does not let them edit this one.
      username: {claim: preferred_username, prefix: "oidc:"}
      # With "Full group path" on, a group is oidc:/platform/admins.
      groups: {claim: groups, prefix: "oidc:"}
      uid: {claim: sub}
