apiVersion: v2
name: vestibule
description: An authenticating reverse proxy in front of a vcluster's API server
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.23.0-0"
keywords: [vcluster, proxy, authentication]
