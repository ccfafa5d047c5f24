apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 6
  template:
    spec:
      containers:
        - name: web
          resources:
            requests: {cpu: 1, memory: 2Gi}
