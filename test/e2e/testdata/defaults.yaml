# Each pod, claim and Service here leaves out something that the API server fills in.
# The objects come in an order in which kubectl can create them.
{apiVersion: v1, kind: Namespace, metadata: {name: defaults}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: usual, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: trimtab.dev/hostpath
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: usual}, value: 5, globalDefault: true}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: sandbox}
handler: sandbox
overhead: {podFixed: {cpu: 250m}}
scheduling: {nodeSelector: {sandbox: "true"}, tolerations: [{key: sandbox, operator: Exists}]}
---
apiVersion: v1
kind: LimitRange
metadata: {name: sizes}
spec:
  limits: [{type: Container, max: {memory: 1Gi}, defaultRequest: {ephemeral-storage: 1Mi}}]
---
apiVersion: v1
kind: Pod
metadata: {name: bare, labels: {app: web}}
spec:
  nodeName: "n"
  containers: [{name: c, image: c, ports: [{containerPort: 80}]}]
  volumes: [{name: scratch}]
---
apiVersion: v1
kind: Pod
metadata: {name: limits-only}
spec:
  nodeName: "n"
  runtimeClassName: sandbox
  tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists}]
  initContainers: [{name: i, image: c, resources: {limits: {cpu: 3}}}]
  containers: [{name: c, image: c, resources: {limits: {cpu: 2, example.com/gpu: 1}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: whole-pod}
spec:
  nodeName: "n"
  resources: {limits: {cpu: 4, memory: 2Gi}}
  containers: [{name: c, image: c}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: no-class}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
{apiVersion: v1, kind: Service, metadata: {name: plain}, spec: {ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: balanced}, spec: {type: LoadBalancer, ipFamilyPolicy: PreferDualStack, ports: [{port: 80}]}}
---
apiVersion: v1
kind: Service
metadata: {name: selecting, annotations: {trimtab.dev/selector: app=web}}
spec: {ipFamilies: [IPv6], ports: [{port: 80}]}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: yearly, annotations: {trimtab.dev/managed: "true"}}
spec:
  schedule: "@yearly"
  suspend: true
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: c}]}}}}
---
apiVersion: trimtab.dev/v1
kind: PolicyQuota
metadata: {name: all}
spec:
  hard:
    pods: 9
    requests.cpu: 99
    requests.memory: 99Gi
    limits.memory: 99Gi
    requests.ephemeral-storage: 9Gi
    requests.example.com/gpu: 9
    services: 9
    services.nodeports: 9
    usual.storageclass.storage.k8s.io/requests.storage: 9Gi
