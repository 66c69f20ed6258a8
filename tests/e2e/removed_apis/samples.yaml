# Templates of objects. A key that ends in ? may be left out, $one is one of its values, $some is a list of at least one
# of its values, and NAME is the object's name.
parts:
  - &time "2020-02-03T04:05:06Z"
  - &labels {app: a, tier?: web}
  - &selector {matchLabels: {app: a}, matchExpressions?: [{key: old, operator: DoesNotExist}]}
  - &amount {$one: [1, 30%, 2]}
  - &container
    name: main
    image: one:1
    args?: [a, "", "no", "0644", "é\n\"\\ <b>"]
    env?: {$some: [{name: A, value: "1"}, {name: B}, {name: C, valueFrom: {configMapKeyRef: {name: m, key: k, optional?: false}}}]}
    ports?: {$some: [{containerPort: 80, protocol: TCP, name?: http}, {containerPort: 53, protocol: UDP}]}
    resources?: {limits: {cpu: {$one: [500m, "2"]}, memory?: 1Gi}}
    livenessProbe?: {$one: [{httpGet: {port: {$one: [http, 80]}}, periodSeconds?: 3}, {exec: {command: ["true"]}}]}
    securityContext?: {runAsUser: {$one: [0, 1000]}, privileged?: false, capabilities?: {drop: [ALL]}}
  - &template
    metadata: {labels: *labels, annotations?: {note: ""}}
    spec:
      containers: {$one: [[*container, {name: side, image: two}], [*container]]}
      initContainers?: [{name: init, image: three}]
      volumes?: {$some: [{name: a, emptyDir: {}}, {name: b, secret: {secretName: s, defaultMode?: 256}}, {name: c, configMap: {name: m}}]}
      tolerations?: [{operator: Exists, effect: NoExecute, tolerationSeconds: {$one: [-1, 0, 5000000000]}}]
      terminationGracePeriodSeconds?: 0
  - &template_patches
    strategic-merge:
      - spec: {template: {spec: {containers: {$some: [{name: main, image?: new, env: {$some: [{name: D}, {name: B, value: "2"}, {name: E}]}}, {name: added, image: four}]}}}}
      - spec: {template: {spec: {containers: [{name: side, $patch: delete}], initContainers?: null, volumes?: [{name: a, $retainKeys: [name, hostPath], hostPath: {path: /a}}]}}}
      - spec: {template: {spec: {$setElementOrder/containers: {$one: [[{name: added}, {name: main}], [{name: side}, {name: added}]]}, containers: [{name: added, image: four}]}}}
      - spec: {template: {spec: {containers: [{$patch: replace}, {name: only, image: five}], securityContext?: {$patch: replace, runAsUser: 7}}}}
      - metadata: {labels: null, finalizers: [a.example/a, a.example/b]}
      - metadata: {finalizers: [a.example/c], $deleteFromPrimitiveList/finalizers?: [a.example/a]}
      - metadata: {finalizers: null}
      - spec: {template: {spec: {containers: [{image: nameless}]}}}
    merge: [{spec: {revisionHistoryLimit: null, minReadySeconds: 4}}]
    json:
      - [{op: test, path: /spec/template/spec/containers/0/name, value: {$one: [main, other]}}, {op: replace, path: /spec/minReadySeconds, value: 9}]
      - [{op: copy, from: /spec/template/metadata/labels, path: /metadata/annotations}]
  - &conditions [{type: Ready, status: "True", reason: Fine, message: fine, lastTransitionTime: *time}]
  - &deployment_status {replicas: 2, updatedReplicas?: 1, observedGeneration?: 1, collisionCount?: 0}
  - &deployment_strategy {$one: [{type: RollingUpdate, rollingUpdate?: {maxSurge?: *amount, maxUnavailable?: *amount}}, {type: Recreate}, {}]}
  - &daemon_status {currentNumberScheduled: 1, numberMisscheduled: 0, desiredNumberScheduled: 2, numberReady: 1, conditions?: *conditions}
  - &claims [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
  - &set_strategy {$one: [{type: RollingUpdate, rollingUpdate?: {partition?: 1}}, {type: OnDelete}]}
  - &backend {$one: [{serviceName: web, servicePort: {$one: [80, http]}}, {resource: {apiGroup: a.example, kind: Bucket, name: b}}, {serviceName: s, servicePort: 1}]}
  - &rules {$some: [{apiGroups: [""], resources: [pods], verbs: [get, list], resourceNames?: [a]}, {apiGroups: [extensions], resources: ["*"], verbs: ["*"]}]}
  - &subjects {$some: [{kind: User, name: ann}, {kind: Group, name: all, apiGroup?: rbac.authorization.k8s.io}, {kind: ServiceAccount, name: a, namespace: b}]}
  - &webhook
    name: a.b.example
    clientConfig: {$one: [{service: {name: s, namespace: a, port?: 8443, path?: /x}, caBundle?: YWJj}, {url: "https://127.0.0.1:1/"}]}
    rules?: [{apiGroups: [none.example], apiVersions: ["*"], operations: [CREATE], resources: [nothings], scope?: Cluster}]
    failurePolicy?: Fail
    matchPolicy?: Equivalent
    sideEffects?: {$one: [None, Unknown, NoneOnDryRun]}
    timeoutSeconds?: 5
    admissionReviewVersions?: [v1, v1beta1]
    namespaceSelector?: *selector
  - &webhook_patches
    strategic-merge: [{webhooks: [{name: c.d.example, clientConfig: {url: "https://127.0.0.1:1/"}}]}, {webhooks: [{name: a.b.example, failurePolicy: null, sideEffects: None}]}]
  - &schema
    openAPIV3Schema:
      type: object
      required?: [spec]
      properties:
        metadata?: {type: object}
        spec:
          type: object
          properties:
            size: {type: integer, minimum?: 0, maximum?: 1.5, enum?: [1, 0]}
            tags?: {type: array, items: {type: string, pattern?: "^a"}}
            map?: {type: object, additionalProperties: {type: string}}
            port?: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}
  - &columns [{name: Size, type: integer, JSONPath: .spec.size, priority?: 1}]
  - &subresources {status: {}, scale?: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}}
  - &names {plural: things, kind: Thing, shortNames?: [th]}
  - &target {apiVersion: apps/v1, kind: Deployment, name: web}
  - &metric {name: rps, selector?: *selector}
  - &attributes {verb: {$one: [get, list]}, resource: secrets, namespace: default, name?: a}
  - &level_status {conditions: *conditions}
  - &limit_response {$one: [{type: Queue, queuing: {queues?: 16, handSize?: 4}}, {type: Reject}]}

samples:
  - oracle: 17
    versions: [extensions/v1beta1, apps/v1beta1]
    kind: Deployment
    plural: deployments
    seeds: 6
    object:
      spec: {template: *template, selector?: *selector, replicas?: {$one: [3, 0]}, strategy?: *deployment_strategy, revisionHistoryLimit?: 0,
             progressDeadlineSeconds?: 90, paused?: true, rollbackTo?: {revision?: 2}}
    status: *deployment_status
    patches: *template_patches
  - oracle: 17
    versions: [apps/v1beta2]
    kind: Deployment
    plural: deployments
    seeds: 1
    object: {spec: {template: *template, selector: *selector, strategy?: *deployment_strategy}}
    status: *deployment_status
    patches: *template_patches
  - oracle: 17
    versions: [extensions/v1beta1]
    kind: DaemonSet
    plural: daemonsets
    seeds: 4
    object:
      spec: {template: *template, selector?: *selector, templateGeneration?: 4, updateStrategy?: {type: RollingUpdate, rollingUpdate?: {maxUnavailable: *amount}}}
    status: *daemon_status
    patches: *template_patches
  - {oracle: 17, versions: [apps/v1beta2], kind: DaemonSet, plural: daemonsets, seeds: 1, object: {spec: {template: *template, selector: *selector}}, status: *daemon_status}
  - oracle: 17
    versions: [extensions/v1beta1]
    kind: ReplicaSet
    plural: replicasets
    seeds: 2
    object: {spec: {template: *template, selector?: *selector, replicas?: 0}}
    status: {replicas: 1, conditions?: *conditions}
    patches: *template_patches
  - {oracle: 17, versions: [apps/v1beta2], kind: ReplicaSet, plural: replicasets, seeds: 1, object: {spec: {template: *template, selector: *selector}}}
  - oracle: 17
    versions: [apps/v1beta1]
    kind: StatefulSet
    plural: statefulsets
    seeds: 4
    object:
      spec: {template: *template, selector?: *selector, serviceName: s, updateStrategy?: *set_strategy, podManagementPolicy?: Parallel, volumeClaimTemplates?: *claims}
    status: {replicas: 1, observedGeneration?: 1, currentRevision?: r}
    patches: {merge: [{spec: {updateStrategy: null, replicas: 2}}]}
  - oracle: 17
    versions: [apps/v1beta2]
    kind: StatefulSet
    plural: statefulsets
    seeds: 1
    object: {spec: {template: *template, selector: *selector, serviceName: s, updateStrategy?: *set_strategy, volumeClaimTemplates?: *claims}}
  - {oracle: 17, versions: [apps/v1beta1, apps/v1beta2], kind: ControllerRevision, plural: controllerrevisions, seeds: 1, object: {revision: {$one: [7, 0]}, data: {a?: [1, null], b: c}}}
  - oracle: 17
    versions: [extensions/v1beta1]
    kind: NetworkPolicy
    plural: networkpolicies
    seeds: 2
    object:
      spec:
        podSelector: {$one: [*selector, {}]}
        ingress?: [{ports?: [{port: {$one: [80, http]}, protocol?: UDP}], from?: {$some: [{podSelector: {}}, {ipBlock: {cidr: 192.0.2.0/24, except?: [192.0.2.0/28]}}]}}]
        egress?: [{to: [{namespaceSelector: *selector}]}]

  - oracle: 21
    versions: [extensions/v1beta1, networking.k8s.io/v1beta1]
    kind: Ingress
    plural: ingresses
    seeds: 6
    object:
      spec:
        ingressClassName?: edge
        backend?: *backend
        tls?: [{hosts: [a.example], secretName?: s}]
        rules: {$some: [{host?: a.example, http: {paths: {$some: [{path: /a, pathType?: Prefix, backend: *backend}, {backend: *backend}]}}}, {host: b.example}]}
    status: {loadBalancer: {ingress?: [{ip: 192.0.2.1}, {hostname: a.example}]}}
    patches:
      merge: [{spec: {backend: {resource: null, serviceName: other, servicePort: {$one: [8080, named]}}}}]
      strategic-merge: [{spec: {backend: null}}]
      json: [[{op: add, path: /spec/rules/-, value: {http: {paths: [{backend: *backend}]}}}], [{op: move, from: /spec/rules/0/http/paths/0/backend, path: /spec/backend}]]
  - {oracle: 21, versions: [networking.k8s.io/v1beta1], kind: IngressClass, plural: ingressclasses, seeds: 1, object: {spec: {controller: a.example/b, parameters?: {kind: K, name: a, scope: Cluster}}}}
  - {oracle: 21, versions: [rbac.authorization.k8s.io/v1beta1], kind: Role, plural: roles, seeds: 1, object: {rules?: *rules}}
  - {oracle: 21, versions: [rbac.authorization.k8s.io/v1beta1], kind: ClusterRole, plural: clusterroles, seeds: 1, object: {rules: *rules, aggregationRule?: {clusterRoleSelectors: [*selector]}}}
  - {oracle: 21, versions: [rbac.authorization.k8s.io/v1beta1], kind: RoleBinding, plural: rolebindings, seeds: 1, object: {roleRef: {kind: Role, name: none}, subjects?: *subjects}}
  - {oracle: 21, versions: [rbac.authorization.k8s.io/v1beta1], kind: ClusterRoleBinding, plural: clusterrolebindings, seeds: 1, object: {roleRef: {kind: ClusterRole, name: none}, subjects?: *subjects}}
  - oracle: 21
    versions: [admissionregistration.k8s.io/v1beta1]
    kind: ValidatingWebhookConfiguration
    plural: validatingwebhookconfigurations
    seeds: 4
    object: {webhooks: [*webhook]}
    patches: *webhook_patches
  - oracle: 21
    versions: [admissionregistration.k8s.io/v1beta1]
    kind: MutatingWebhookConfiguration
    plural: mutatingwebhookconfigurations
    seeds: 2
    object: {webhooks: [*webhook]}
    patches: *webhook_patches
  - oracle: 21
    versions: [apiextensions.k8s.io/v1beta1]
    kind: CustomResourceDefinition
    plural: customresourcedefinitions
    seeds: 8
    object:
      metadata: {name: things.NAME.example}
      spec:
        $one:
          - {group: NAME.example, names: *names, version: v1, scope?: Cluster, validation?: *schema, subresources?: *subresources, additionalPrinterColumns?: *columns}
          - {group: NAME.example, names: *names, preserveUnknownFields: false, validation: *schema, versions: [{name: v2, served: true, storage: true}, {name: v1, served: false, storage: false}],
             conversion?: {strategy: Webhook, webhookClientConfig: {service: {name: s, namespace: a}}, conversionReviewVersions?: [v1]}}
          - {group: NAME.example, names: *names, versions: [{name: v2, served: true, storage: true, schema: *schema, subresources?: *subresources, additionalPrinterColumns?: *columns}, {name: v1, served: true, storage: false}]}
    patches:
      merge: [{spec: {names: {categories: [zoo]}, subresources?: {status: {}}}}, {spec: {version: v9}}]
  - oracle: 21
    versions: [apiregistration.k8s.io/v1beta1]
    kind: APIService
    plural: apiservices
    seeds: 1
    object: {metadata: {name: v1.NAME.example}, spec: {group: NAME.example, version: v1, groupPriorityMinimum: {$one: [10, 20]}, versionPriority: 1}}
  - oracle: 21
    versions: [certificates.k8s.io/v1beta1]
    kind: CertificateSigningRequest
    plural: certificatesigningrequests
    seeds: 4
    object:
      spec:
        $one:
          - {usages: [client auth, digital signature, key encipherment], request: &kubelet_client LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlIcU1JR1JBZ0VBTUM4eEZUQVRCZ05WQkFvTURITjVjM1JsYlRwdWIyUmxjekVXTUJRR0ExVUVBd3dOYzNsegpkR1Z0T201dlpHVTZZVEJaTUJNR0J5cUdTTTQ5QWdFR0NDcUdTTTQ5QXdFSEEwSUFCS3JiL2R6TFpKWlFYb0NxCmRXR00zNTQyMVBPUXZVa1lhVGhSMmNJRE1waE5PK014UXlJUnV0ZkRzaXZBYU9sVWU4WG1SSXlxSExBSDdTeGUKa3AxQjF4T2dBREFLQmdncWhrak9QUVFEQWdOSUFEQkZBaUFGMTdWcUZmYUNEeVJKQ3JFaUU3QUt5SXVvd3FxMQp0QVZtT0ZVZDh2bFMyUUloQUwvOTRGbVRZMU8zN2RwaVpKWU1SaUcrMEJuQkhxTmV0emtWRk5Bd3VlZ0sKLS0tLS1FTkQgQ0VSVElGSUNBVEUgUkVRVUVTVC0tLS0tCg==}
          - {signerName: a.example/b, usages?: [signing], request: *kubelet_client}
          - {usages: [digital signature, key encipherment, server auth], request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlJQkVUQ0J1QUlCQURBdk1SVXdFd1lEVlFRS0RBeHplWE4wWlcwNmJtOWtaWE14RmpBVUJnTlZCQU1NRFhONQpjM1JsYlRwdWIyUmxPbUV3V1RBVEJnY3Foa2pPUFFJQkJnZ3Foa2pPUFFNQkJ3TkNBQVFMditISnQySjZtZ3RtCmlRSE1hMUU4NEdSZVZOSlpQSFZJZmc5dVEzVEptNnRIb1BRWjh4NWphWHJFNlE5NitFZEMvZVlkUUFlOXViMFYKYTVFQjk4U3JvQ2N3SlFZSktvWklodmNOQVFrT01SZ3dGakFVQmdOVkhSRUVEVEFMZ2dsaExtVjRZVzF3YkdVdwpDZ1lJS29aSXpqMEVBd0lEU0FBd1JRSWhBSjdycHgvZnBYSmxwR05QYmV6QmVyTWY1ZllXYjh5b0NPcWVFa0NOCjBiNDNBaUFkM09RaVphTE9IWHVYKy9mMXBpZEFyZ3hza3dSeFlqYklsVTgxU0tqZmNnPT0KLS0tLS1FTkQgQ0VSVElGSUNBVEUgUkVRVUVTVC0tLS0tCg==}
  - {oracle: 21, versions: [coordination.k8s.io/v1beta1], kind: Lease, plural: leases, seeds: 1, object: {spec: {holderIdentity?: "", renewTime?: "2020-02-03T04:05:06.000007Z", leaseTransitions?: 0}}}
  - {oracle: 21, versions: [scheduling.k8s.io/v1beta1], kind: PriorityClass, plural: priorityclasses, seeds: 1, object: {value: {$one: [-5, 0]}, preemptionPolicy?: Never}}
  - {oracle: 21, versions: [storage.k8s.io/v1beta1], kind: StorageClass, plural: storageclasses, seeds: 1, object: {provisioner: a.example/b, parameters?: {a: b}, allowVolumeExpansion?: false}}
  - {oracle: 21, versions: [storage.k8s.io/v1beta1], kind: CSIDriver, plural: csidrivers, seeds: 1, object: {spec: {attachRequired?: false, volumeLifecycleModes?: [Ephemeral]}}}
  - {oracle: 21, versions: [storage.k8s.io/v1beta1], kind: CSINode, plural: csinodes, seeds: 1, object: {spec: {drivers: [{name: a.example, nodeID: a, topologyKeys?: [a], allocatable?: {count: 0}}]}}}
  - oracle: 21
    versions: [storage.k8s.io/v1beta1]
    kind: VolumeAttachment
    plural: volumeattachments
    seeds: 3
    object: {spec: {attacher: a.example, nodeName: a, source: {persistentVolumeName: v}}, status?: {attached: {$one: [true, false]}, attachmentMetadata?: {a: b}}}
    patches: {merge: [{status: {attached: true, attachError?: {message: late, time: *time}}}]}
  - {oracle: 21, versions: [authentication.k8s.io/v1beta1], kind: TokenReview, plural: tokenreviews, object: {spec: {token: junk, audiences?: [a]}}}
  - oracle: 21
    versions: [authorization.k8s.io/v1beta1]
    kind: SubjectAccessReview
    plural: subjectaccessreviews
    seeds: 2
    object: {spec: {resourceAttributes: *attributes, user: nobody, group?: ["system:masters"], extra?: {a: [b, c]}}}
  - {oracle: 17, versions: [authorization.k8s.io/v1beta1], kind: LocalSubjectAccessReview, plural: localsubjectaccessreviews, object: {metadata: {namespace: default}, spec: {resourceAttributes: *attributes, user: nobody, group?: ["system:masters"]}}}
  - {oracle: 21, versions: [authorization.k8s.io/v1beta1], kind: SelfSubjectAccessReview, plural: selfsubjectaccessreviews, object: {spec: {resourceAttributes: *attributes}}}
  - {oracle: 21, versions: [authorization.k8s.io/v1beta1], kind: SelfSubjectRulesReview, plural: selfsubjectrulesreviews, object: {spec: {namespace: default}}}

  - oracle: 23
    versions: [batch/v1beta1]
    kind: CronJob
    plural: cronjobs
    seeds: 1
    object: {spec: {schedule: "* * * * *", suspend?: true, jobTemplate: {spec: {backoffLimit?: 0, template: {spec: {restartPolicy: Never, containers: [*container]}}}}}}
    status: {lastScheduleTime: *time}
  - oracle: 23
    versions: [policy/v1beta1]
    kind: PodDisruptionBudget
    plural: poddisruptionbudgets
    seeds: 5
    object: {spec: {maxUnavailable: *amount, selector?: {$one: [{}, *selector, {matchLabels: {}}]}}}
    status: {currentHealthy: 1, desiredHealthy: 1, disruptionsAllowed: 0, expectedPods: 1, disruptedPods?: {a: *time}}
    patches: {merge: [{spec: {selector: {matchLabels: {$one: [{b: c}, null]}}}}]}
  - oracle: 23
    versions: [discovery.k8s.io/v1beta1]
    kind: EndpointSlice
    plural: endpointslices
    seeds: 4
    object:
      addressType: IPv4
      ports?: [{port: 80, name?: http}]
      endpoints:
        $some:
          - {addresses: [192.0.2.1], nodeName: a, topology?: {kubernetes.io/hostname?: a, topology.kubernetes.io/zone: z}}
          - {addresses: [192.0.2.2], conditions?: {ready: false}, topology?: {topology.kubernetes.io/zone: z}}
  - oracle: 23
    versions: [events.k8s.io/v1beta1]
    kind: Event
    plural: events
    seeds: 1
    object: {eventTime: "2020-02-03T04:05:06.000007Z", type: Normal, reason: Done, action: Do, reportingController: a.example/b, reportingInstance: c, regarding: {namespace: default, name: a}, note?: text}
    patches: {strategic-merge: [{series: {count: 2, lastObservedTime: "2020-02-03T04:05:07.000000Z"}}]}
  - {oracle: 23, versions: [node.k8s.io/v1beta1], kind: RuntimeClass, plural: runtimeclasses, seeds: 1, object: {handler: runc, overhead?: {podFixed: {cpu: 10m}}}}
  - oracle: 23
    versions: [autoscaling/v2beta1]
    kind: HorizontalPodAutoscaler
    plural: horizontalpodautoscalers
    seeds: 8
    object:
      metadata: {annotations?: {autoscaling.alpha.kubernetes.io/behavior: '{"ScaleUp":{"StabilizationWindowSeconds":0,"SelectPolicy":"Max","Policies":[{"Type":"Pods","Value":4,"PeriodSeconds":15}]},"ScaleDown":{"StabilizationWindowSeconds":60,"SelectPolicy":"Min","Policies":[{"Type":"Percent","Value":9,"PeriodSeconds":15}]}}'}}
      spec:
        scaleTargetRef: *target
        maxReplicas: 5
        metrics?:
          $some:
            - {type: Pods, pods: {metricName: rps, selector?: *selector, targetAverageValue: 1k}}
            - {type: Object, object: {target: *target, metricName: hits, selector?: *selector, targetValue: "3", averageValue?: 500m}}
            - {type: External, external: {$one: [{metricName: queue, metricSelector?: *selector, targetValue: "30"}, {metricName: queue, targetAverageValue: "2"}]}}
            - {type: Resource, resource: {$one: [{name: memory, targetAverageUtilization: 60}, {name: memory, targetAverageValue: 1Gi}]}}
    status:
      currentReplicas: {$one: [2, 0]}
      desiredReplicas: 2
      conditions?: *conditions
      currentMetrics?:
        $some:
          - {type: Pods, pods: {metricName: rps, selector?: *selector, currentAverageValue: {$one: [1k, "0"]}}}
          - {type: Object, object: {target: *target, metricName: hits, currentValue: "3", averageValue?: 500m}}
          - {type: External, external: {metricName: queue, metricSelector?: *selector, currentValue: "30", currentAverageValue?: "2"}}
          - {type: Resource, resource: {name: memory, currentAverageUtilization?: 0, currentAverageValue: 1Gi}}
    patches: {merge: [{spec: {metrics: [{type: Pods, pods: {metricName: other, targetAverageValue: "1"}}]}}]}
  - oracle: 23
    versions: [autoscaling/v2beta2]
    kind: HorizontalPodAutoscaler
    plural: horizontalpodautoscalers
    seeds: 2
    object: {spec: {scaleTargetRef: *target, maxReplicas: 5, metrics?: [{type: Pods, pods: {metric: *metric, target: {type: AverageValue, averageValue: 1k}}}], behavior?: {scaleDown: {stabilizationWindowSeconds: 0}}}}
    status: {currentReplicas: 1, desiredReplicas: 2, conditions?: *conditions}
  - {oracle: 23, versions: [storage.k8s.io/v1beta1], kind: CSIStorageCapacity, plural: csistoragecapacities, seeds: 1, object: {storageClassName: a, capacity?: 1Ti, nodeTopology?: *selector}}
  - oracle: 23
    versions: [flowcontrol.apiserver.k8s.io/v1beta1, flowcontrol.apiserver.k8s.io/v1beta2]
    kind: FlowSchema
    plural: flowschemas
    seeds: 1
    object: &flow {spec: {priorityLevelConfiguration: {name: catch-all}, matchingPrecedence?: 9000, distinguisherMethod?: {type: ByUser}}}
  - oracle: 23
    versions: [flowcontrol.apiserver.k8s.io/v1beta1, flowcontrol.apiserver.k8s.io/v1beta2]
    kind: PriorityLevelConfiguration
    plural: prioritylevelconfigurations
    seeds: 2
    object: {spec: {type: Limited, limited: {assuredConcurrencyShares?: {$one: [5, 0]}, limitResponse: *limit_response}}}
    status: *level_status
    patches: {merge: [{spec: {limited: {assuredConcurrencyShares: {$one: [7, null]}}}}]}

  - {oracle: 31, versions: [flowcontrol.apiserver.k8s.io/v1beta3], kind: FlowSchema, plural: flowschemas, seeds: 1, object: *flow}
  - oracle: 31
    versions: [flowcontrol.apiserver.k8s.io/v1beta3]
    kind: PriorityLevelConfiguration
    plural: prioritylevelconfigurations
    seeds: 5
    object:
      metadata: {annotations?: {flowcontrol.k8s.io/v1beta3-preserve-zero-concurrency-shares: ""}}
      spec: {type: Limited, limited: {nominalConcurrencyShares?: {$one: [0, 5]}, lendablePercent?: 10, limitResponse: *limit_response}}
    status: *level_status
  - {oracle: 31, versions: [authentication.k8s.io/v1beta1], kind: SelfSubjectReview, plural: selfsubjectreviews, object: {}}
  - oracle: 31
    versions: [admissionregistration.k8s.io/v1beta1]
    kind: ValidatingAdmissionPolicy
    plural: validatingadmissionpolicies
    seeds: 1
    object:
      spec:
        validations: [{expression: "true", message?: never}]
        matchConstraints: {resourceRules: [{apiGroups: [none.example], apiVersions: [v1], operations: [CREATE], resources: [nothings], resourceNames?: [a]}]}
  - {oracle: 31, versions: [admissionregistration.k8s.io/v1beta1], kind: ValidatingAdmissionPolicyBinding, plural: validatingadmissionpolicybindings, seeds: 1, object: {spec: {policyName: none, validationActions: {$some: [Warn, Audit]}}}}
  - {oracle: 31, versions: [networking.k8s.io/v1beta1], kind: IPAddress, plural: ipaddresses, object: {metadata: {name: {$one: [192.0.2.1, 192.0.2.2]}}, spec: {parentRef: {resource: things, name: a, group?: a.example}}}}
  - {oracle: 31, versions: [networking.k8s.io/v1beta1], kind: ServiceCIDR, plural: servicecidrs, object: {spec: {cidrs: {$some: [192.0.2.0/24, "2001:db8::/112"]}}}}
  - {oracle: 31, versions: [storage.k8s.io/v1beta1], kind: VolumeAttributesClass, plural: volumeattributesclasses, seeds: 1, object: {driverName: a.example, parameters: {a: b, c?: d}}}
