apiVersion: v2
name: wheelyard
description: A private Python package index that knows which GPUs each wheel runs on
version: 0.3.0
appVersion: 0.3.0
# The image has no shell, so a pod that stops waits by the sleep action.
kubeVersion: ">=1.30.0-0"
