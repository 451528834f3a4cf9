apiVersion: v2
name: ca-priority-helper
description: Keeps cluster-autoscaler's priority expander ConfigMap right from live spot, price and failure data
type: application
version: 0.3.0
appVersion: 0.3.0
keywords: [cluster-autoscaler, eks, spot]
