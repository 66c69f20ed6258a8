# Objects to export, and a status for each to lose. They are created in this order, and named `exported` unless they
# have a name.
- {path: /api/v1/namespaces, object: {}}
- {path: /api/v1/nodes, object: {status: {capacity: {cpu: "1"}}}}
- path: /api/v1/persistentvolumes
  object: {spec: {accessModes: [ReadWriteOnce], capacity: {storage: "1"}, hostPath: {path: /data}}}
  status: {phase: Bound}
- {path: /api/v1/namespaces/exported/configmaps, object: {data: {a: b}}}
- {path: /api/v1/namespaces/exported/configmaps, object: {metadata: {name: generated-1, generateName: generated-}}}
- {path: /api/v1/namespaces/exported/secrets, object: {data: {a: Yg==}}}
- path: /api/v1/namespaces/exported/secrets
  object:
    metadata: {name: token, annotations: {kubernetes.io/service-account.name: robot}}
    type: kubernetes.io/service-account-token
- path: /api/v1/namespaces/exported/secrets
  object: {metadata: {name: tied, annotations: {kubernetes.io/service-account.uid: "1"}}}
- path: /api/v1/namespaces/exported/services
  object: {spec: {type: NodePort, clusterIP: 10.96.0.71, ports: [{port: 80, nodePort: 30071}]}}
- path: /api/v1/namespaces/exported/services
  object: {metadata: {name: balanced}, spec: {type: LoadBalancer, clusterIP: 10.96.0.72, ports: [{port: 80, nodePort: 30072}]}}
  status: {loadBalancer: {ingress: [{hostname: a.example}]}}
- {path: /api/v1/namespaces/exported/services, object: {metadata: {name: headless}, spec: {clusterIP: None}}}
- {path: /api/v1/namespaces/exported/pods, object: {spec: &pod {containers: [{name: main, image: one}]}}, status: {phase: Running}}
- {path: /api/v1/namespaces/exported/resourcequotas, object: {spec: &hard {hard: {count/a.b: "1"}}}, status: *hard}
- path: /api/v1/namespaces/exported/replicationcontrollers
  object: {spec: {template: &template {metadata: {labels: {app: a}}, spec: *pod}}}
  status: {replicas: 1}
- path: /apis/apps/v1/namespaces/exported/deployments
  object: &workload {spec: {selector: &selector {matchLabels: {app: a}}, template: *template}}
  status: {replicas: 1}
- {path: /apis/apps/v1/namespaces/exported/daemonsets, object: *workload, status: {numberReady: 1}}
- {path: /apis/apps/v1/namespaces/exported/statefulsets, object: *workload, status: {replicas: 1}}
- path: /apis/batch/v1beta1/namespaces/exported/cronjobs
  object: {spec: {schedule: "@daily", jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: one}]}}}}}}
  status: {lastScheduleTime: "2020-01-01T00:00:00Z"}
- path: /apis/autoscaling/v1/namespaces/exported/horizontalpodautoscalers
  object: {spec: {maxReplicas: 2, targetCPUUtilizationPercentage: 50, scaleTargetRef: &target {apiVersion: apps/v1, kind: Deployment, name: a}}}
  status: {currentReplicas: 1, desiredReplicas: 1, currentCPUUtilizationPercentage: 5}
- path: /apis/autoscaling/v2beta2/namespaces/exported/horizontalpodautoscalers
  object: {metadata: {name: beta}, spec: {maxReplicas: 2, scaleTargetRef: *target}}
  status: {currentReplicas: 1, desiredReplicas: 1, conditions: [{type: AbleToScale, status: "True"}]}
- {path: /apis/policy/v1beta1/namespaces/exported/poddisruptionbudgets, object: {spec: {selector: *selector}}, status: {expectedPods: 1}}
- path: /apis/extensions/v1beta1/namespaces/exported/ingresses
  object: {spec: {backend: {serviceName: a, servicePort: 80}}}
  status: {loadBalancer: {ingress: [{hostname: a.example}]}}
- path: /apis/storage.k8s.io/v1/volumeattachments
  object: {spec: {attacher: a, nodeName: a, source: {persistentVolumeName: a}}}
  status: {attached: true}
- path: /apis/apiextensions.k8s.io/v1beta1/customresourcedefinitions
  object:
    metadata: {name: boxes.exported.example}
    spec: {group: exported.example, version: v1, names: {plural: boxes, kind: Box}, subresources: {status: {}}}
- path: /apis/apiextensions.k8s.io/v1beta1/customresourcedefinitions
  object: {metadata: {name: bags.exported.example}, spec: {group: exported.example, version: v1, names: {plural: bags, kind: Bag}}}
- {path: /apis/exported.example/v1/namespaces/exported/boxes, object: {apiVersion: exported.example/v1, kind: Box}, status: {full: true}}
- {path: /apis/exported.example/v1/namespaces/exported/bags, object: {apiVersion: exported.example/v1, kind: Bag, status: {full: true}}}
