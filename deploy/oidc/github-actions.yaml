# GitHub Actions: jobs get in with no stored secret. See docs/oidc.md.
apiVersion: apiserver.config.k8s.io/v1
kind: AuthenticationConfiguration
jwt:
  - issuer:
      url: https://token.actions.githubusercontent.com
      # In a gateway, write "vcluster:{namespace}:{name}", so that a job's token works at one vcluster alone.
      audiences: [kubernetes]
    claimValidationRules:
      # Every repository on GitHub can get a token for any audience. An owner's ID, unlike its name, is never reused.
      - {claim: repository_owner_id, requiredValue: "123456"}
      - expression: claims.event_name in ['push', 'release', 'schedule', 'workflow_dispatch']
        message: no job that an outsider can trigger gets access
    claimMappings:
      # Such as github:repo:example/shop:ref:refs/heads/main.
      username: {claim: sub, prefix: "github:"}
      groups:
        expression: >-
          ['github:' + claims.repository]
          + (has(claims.environment) ? ['github:' + claims.repository + ':' + claims.environment] : [])
      extra:
        - key: example.com/workflow
          valueExpression: claims.job_workflow_ref
