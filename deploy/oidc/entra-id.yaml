# Microsoft Entra ID: a single-tenant app registration with the groups claim. Log in with the scope profile.
# Put your tenant ID in the URL, and the application ID in the audience. See docs/oidc.md.
apiVersion: apiserver.config.k8s.io/v1
kind: AuthenticationConfiguration
jwt:
  - issuer:
      url: https://login.microsoftonline.com/11111111-1111-1111-1111-111111111111/v2.0
      audiences: [22222222-2222-2222-2222-222222222222]
    claimMappings:
      # The object ID never changes and is never reused, unlike a name or an address.
      username: {claim: oid, prefix: "entra:"}
      # These are object IDs too. Past 200, Entra ID leaves them out, and the token is refused.
      groups: {claim: groups, prefix: "entra:"}
      extra:
        # For the audit log.
        - key: example.com/name
          valueExpression: claims.?preferred_username.orValue('')
