apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: policyquotas.trimtab.dev
spec:
  group: trimtab.dev
  scope: Namespaced
  names:
    kind: PolicyQuota
    plural: policyquotas
    singular: policyquota
    shortNames: [pquota]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Used, type: string, jsonPath: .status.used}
        - {name: Hard, type: string, jsonPath: .status.hard}
        - {name: Warning, type: string, jsonPath: ".status.warnings[0]"}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A ResourceQuota for which the modules on quota.usage decide what each object costs.
          type: object
          properties:
            spec:
              type: object
              properties:
                hard:
                  description: The limit for each key. The keys are ResourceQuota's, and any that a module charges.
                  type: object
                  maxProperties: 256
                  additionalProperties:
                    # ResourceQuota takes 0.5, which int-or-string refuses. So there is no type: a
                    # number meets the bounds, a string the pattern, and nothing else passes.
                    x-kubernetes-preserve-unknown-fields: true
                    minimum: 0
                    maximum: 9000000000000000000
                    pattern: '^\+?([0-9]{1,24}(\.[0-9]{0,9})?|\.[0-9]{1,9})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$'
                    not:
                      anyOf:
                        - enum: [true, false]
                    minProperties: 1
                    maxProperties: 0
                    minItems: 1
                    maxItems: 0
                scopes:
                  description: An object counts only if it is in all of these.
                  type: array
                  maxItems: 16
                  items:
                    type: string
                    enum: [Terminating, NotTerminating, BestEffort, NotBestEffort, PriorityClass, CrossNamespacePodAffinity, VolumeAttributesClass]
                  x-kubernetes-validations:
                    - rule: "!('Terminating' in self && 'NotTerminating' in self) && !('BestEffort' in self && 'NotBestEffort' in self)"
                      message: no pod can be in both of these scopes
                scopeSelector:
                  description: Scopes with operators. An object counts only if it meets all of them.
                  type: object
                  properties:
                    matchExpressions:
                      type: array
                      maxItems: 16
                      items:
                        type: object
                        required: [scopeName, operator]
                        properties:
                          scopeName:
                            type: string
                            enum: [Terminating, NotTerminating, BestEffort, NotBestEffort, PriorityClass, CrossNamespacePodAffinity, VolumeAttributesClass]
                          operator:
                            type: string
                            enum: [In, NotIn, Exists, DoesNotExist]
                          values:
                            type: array
                            items: {type: string}
                        x-kubernetes-validations:
                          - rule: "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)"
                            message: In and NotIn need values, and the other operators take none
                          - rule: "self.operator == 'Exists' || self.scopeName in ['PriorityClass', 'VolumeAttributesClass']"
                            message: this scope takes only the operator Exists
            status:
              type: object
              properties:
                observedGeneration:
                  description: The generation of the spec that is enforced.
                  type: integer
                  format: int64
                hard:
                  description: The limits that are enforced.
                  type: object
                  additionalProperties: {x-kubernetes-int-or-string: true}
                used:
                  description: What the namespace's objects cost, reservations included.
                  type: object
                  additionalProperties: {x-kubernetes-int-or-string: true}
                warnings:
                  description: Keys that can never match, and anything that is counted but not enforced.
                  type: array
                  items: {type: string}
                reservations:
                  description: Requests that were admitted and are not yet counted.
                  type: array
                  items:
                    type: object
                    required: [uid, resource, expires]
                    properties:
                      uid: {type: string, description: The object's UID.}
                      resource: {type: string, description: "Its kind, as in quota keys."}
                      name: {type: string, description: Its name.}
                      replaces: {type: string, description: "For an update, the resourceVersion that it replaces."}
                      expires: {type: string, format: date-time, description: "When the request is due to be stored, on the clock of the replica that admitted it."}
                      usage:
                        description: The object's whole cost once the request is stored.
                        type: object
                        additionalProperties: {x-kubernetes-int-or-string: true}
