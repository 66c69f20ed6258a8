# Values for vcluster's own chart. See "Send a vcluster's pods through the proxy" in docs/vcluster.md.
controlPlane:
  service:
    spec:
      # This selector replaces vcluster's default one.
      selector:
        app.kubernetes.io/name: vestibule
        # The vcluster's name. Keep this label: it is the one that a tenant can't put on a pod.
        release: my-vcluster
      # vcluster's default ports, without the wake-http that its Istio integration adds: that is 9090, our admin port.
      ports:
        - {name: https, port: 443, targetPort: 8443, protocol: TCP}
        - {name: kubelet, port: 10250, targetPort: 8443, protocol: TCP}
