apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: policies
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/policies.git
    targetRevision: main
    # A folder with the output of engine pack.
    path: modules
  destination:
    server: https://kubernetes.default.svc
    namespace: trimtab
  syncPolicy:
    automated:
      prune: true
    syncOptions:
      # Delete a ConfigMap only once what replaces it is applied and healthy.
      - PruneLast=true
