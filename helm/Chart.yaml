apiVersion: v2
name: taskgauge
description: Records what every workflow task used, and says what the next one should ask for
type: application
version: 0.3.0
appVersion: "0.3.0"
kubeVersion: ">=1.27.0-0"
