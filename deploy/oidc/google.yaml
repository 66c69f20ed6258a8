# Google Workspace: an OAuth client of the type Desktop app. Log in with the scope email. See docs/oidc.md.
apiVersion: apiserver.config.k8s.io/v1
kind: AuthenticationConfiguration
jwt:
  - issuer:
      url: https://accounts.google.com
      audiences: [123456789012-example.apps.googleusercontent.com]
    claimValidationRules:
      # Every Google account can get a token, and only your organisation's have this claim.
      - {claim: hd, requiredValue: example.com}
    claimMappings:
      username: {claim: email, prefix: "google:"}
      # Google's tokens carry no groups.
      groups: {expression: "'google:' + claims.hd"}
      uid: {claim: sub}
