# Made from src/cluster/permission.rs by `make generated`.
- {"access":"watch-nodes","apiGroup":"","name":null,"nameFlag":null,"namespaced":false,"resource":"nodes","verbs":["list","watch"]}
- {"access":"watch-output","apiGroup":"","name":null,"nameFlag":"output-configmap","namespaced":true,"resource":"configmaps","verbs":["list","watch"]}
- {"access":"write-output","apiGroup":"","name":null,"nameFlag":"output-configmap","namespaced":true,"resource":"configmaps","verbs":["get","create","patch"]}
- {"access":"watch-hints","apiGroup":"","name":null,"nameFlag":"hints-configmap","namespaced":true,"resource":"configmaps","verbs":["list","watch"]}
- {"access":"create-hints","apiGroup":"","name":null,"nameFlag":"hints-configmap","namespaced":true,"resource":"configmaps","verbs":["get","create","patch"]}
- {"access":"hold-lease","apiGroup":"coordination.k8s.io","name":"cluster-autoscaler-priority-helper-leader-lease","nameFlag":null,"namespaced":true,"resource":"leases","verbs":["get","list","watch","create","patch"]}
- {"access":"create-events","apiGroup":"","name":null,"nameFlag":null,"namespaced":true,"resource":"events","verbs":["create"]}
- {"access":"watch-status","apiGroup":"","name":null,"nameFlag":"status-configmap","namespaced":true,"resource":"configmaps","verbs":["list","watch"]}
- {"access":"watch-pods","apiGroup":"","name":null,"nameFlag":null,"namespaced":false,"resource":"pods","verbs":["list","watch"]}
