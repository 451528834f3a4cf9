(
  set -eu
  # Waits for up to 15 minutes, and names what is not Ready.
  all_ready() {
    for _ in $(seq 180); do
      if all=$(kubectl get replicasets,statefulsets -A --no-headers -o custom-columns=:.metadata.namespace,:.metadata.name,:.spec.replicas,:.status.readyReplicas) &&
        ! echo "$all" | awk '$3 > $4 + 0' | grep .; then return; fi
      sleep 5
    done
    echo "Stopping, since not every workload is Ready" >&2
    return 1
  }
  # One pod of each workload on the node. Any pod that is not known to be safe stays.
  next_pods() {
    kubectl get pods -A --field-selector "spec.nodeName=$1" -o jsonpath='{range .items[*]}{.metadata.namespace} {.metadata.name} {.metadata.ownerReferences[0].kind} {.metadata.ownerReferences[0].name} evict={.metadata.annotations.cluster-autoscaler\.kubernetes\.io/safe-to-evict} keep={.metadata.annotations.karpenter\.sh/do-not-disrupt} {.spec.nodeSelector}{.spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution}{"\n"}{end}' |
      grep -vF -e evict=false -e evict=on-completion -e keep=true@SELECTING@ |
      awk '$3 ~ /^(@KINDS@)$/ && $2 !~ /cluster-autoscaler/ && !seen[$1, $4]++ {print $1, $2}'
  }
  all_ready
  nodes=@NODES@
  trap 'for node in $nodes; do kubectl uncordon "$node" || true; done' EXIT
  trap 'exit 1' HUP INT TERM
  for node in $nodes; do kubectl cordon "$node" || true; done
  for node in $nodes; do
    while pods=$(next_pods "$node") && [ -n "$pods" ]; do
      echo "$pods" | while read -r namespace pod; do kubectl -n "$namespace" label pod "$pod" evict-now=true --overwrite || true; done
      kubectl drain "$node" --pod-selector evict-now --delete-emptydir-data --timeout 10m || break
      all_ready
    done
    all_ready
  done
)
