# Example hints. Check them with `ca-priority-helper lint`, and try them with `plan --hints`.
apiVersion: v1
kind: ConfigMap
metadata:
  name: cluster-autoscaler-priority-hints
  namespace: kube-system
data:
  bonus: |
    200: ['^eks-batch-']
  malus: |
    300: ['-gpu-']
  priorities: |
    9000: ['^eks-reserved-']
  rules: |
    # Prefer Graviton.
    - match: {arch: arm64}
      bonus: 50
    # A private price agreement covers these. A Savings Plan belongs under commitments.
    - match: {market: on-demand, instanceType: 'm5.*'}
      discount: 28%
    # Avoid a zone for a while. A group that spans three zones loses a third of this.
    - match: {zone: us-east-1c}
      malus: 150
      proportional: true
      until: 2030-01-01T00:00:00Z
