# Values for vcluster's own chart, 0.20 or later, that send its pods to the proxy. See docs/vcluster-pods.md.
# Add: --set controlPlane.service.spec.selector.release=NAME
controlPlane:
  service:
    spec:
      # Pods dial this Service's ClusterIP, so only its selector can divert them. It replaces vcluster's default one.
      selector:
        app.kubernetes.io/name: vestibule
        # The vcluster's name. Keep this label: it is the one that a tenant can't put on a pod.
        release: my-vcluster
      # vcluster's default ports, without the wake-http that its Istio integration adds: that is 9090, our admin port.
      ports:
        - {name: https, port: 443, targetPort: 8443, protocol: TCP}
        - {name: kubelet, port: 10250, targetPort: 8443, protocol: TCP}
