apiVersion: v2
name: warmroute
description: A gateway that sends each LLM request to the replica that has its prefix cached
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.27.0-0"
