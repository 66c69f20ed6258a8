# Dex: a public static client `kubernetes`. Log in with the scopes email and groups. See docs/oidc.md.
apiVersion: apiserver.config.k8s.io/v1
kind: AuthenticationConfiguration
jwt:
  - issuer:
      url: https://dex.example.com
      audiences: [kubernetes]
    claimMappings:
      # With this claim, a token whose email_verified is false is refused.
      username: {claim: email, prefix: "oidc:"}
      groups: {claim: groups, prefix: "oidc:"}
      uid: {claim: sub}
