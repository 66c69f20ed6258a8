apiVersion: v2
name: vestibule
description: An authenticating reverse proxy in front of one vcluster, or of all vclusters on a host
type: application
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.23.0-0"
keywords: [vcluster, proxy, authentication]
