apiVersion: v2
name: trimtab
description: Kubernetes controllers whose decisions are Rego or Wasm modules
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.34.0-0"
